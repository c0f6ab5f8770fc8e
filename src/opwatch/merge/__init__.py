"""`opwatch merge`: joins the reports or the results of shards."""
