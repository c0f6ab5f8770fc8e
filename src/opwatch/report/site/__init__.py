"""The dashboard: a static site, made of the pages in www/ and data files that are computed here."""
