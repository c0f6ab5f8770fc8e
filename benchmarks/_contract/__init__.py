"""What the host and the code in the environment under test exchange, written once for both.

It is in the catalogue because asv's own runner imports the catalogue where there is no opwatch. The host and its
workers import the same files as `opwatch.contract`. So they use only the standard library, run on Python 3.8, and
import nothing outside this folder. The host checks what it receives against these types, with pydantic.
"""
