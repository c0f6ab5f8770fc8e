"""Workers, and the schedules on which they measure.

Workers import this package too, so this file must stay free of imports.
"""
