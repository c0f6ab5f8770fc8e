"""Runs a case on its inputs, and decides whether its answers are right. docs/method/checks.md gives the rules.

Five modules decide, and each answers one question:

    case_check  When is a pass checked? Once for each build before timing, and again after timing.
    calls       Which calls are made, on which data, and what may they do to their arguments?
    judges      What is an answer compared with? The reference, or for a large case its tile.
    tolerances  How close is close enough?
    records     What is remembered, so that the reference is not asked twice?

What they check is a `Workload`: a case's inputs on a device, with its forward and backward pass.
"""
