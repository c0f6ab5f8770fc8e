"""The environment variables that the host sets for a worker. A flag is on if it has any value."""

# What to measure.

# The name of the framework's adapter.
FRAMEWORK = "OPWATCH_FRAMEWORK"
# The import name of a library that is tracked on top of that framework.
LIBRARY = "OPWATCH_LIBRARY"
THREADS = "OPWATCH_THREADS"
# The folder of the build, from which the code under test must be imported.
BUILD = "OPWATCH_BUILD"
# The path of a file with a `WorkOrder`.
WORK = "OPWATCH_WORK"
# A `SideSetup`.
SETUP = "OPWATCH_SETUP"

# Which cases the suite has.

# With `wide`, it has the generated variants.
TIER = "OPWATCH_TIER"
# The size of the cases that fill a GPU.
LARGE_MB = "OPWATCH_LARGE_MB"
# A `SweepRequest`.
SWEEP = "OPWATCH_SWEEP"
# A flag: a library's suite also has the catalogue's cases.
WITH_CATALOGUE = "OPWATCH_WITH_CATALOGUE"

# What a worker borrows from the host.

# The catalogue's folder. Projects that `opwatch init` wrote read this name.
CATALOGUE = "OPWATCH_CATALOGUE"
# The path of the Python that evaluates references while NumPy itself is under test.
REFEREE = "OPWATCH_REFEREE"
# The file of the module pynvml.
PYNVML = "OPWATCH_PYNVML"
# A folder with pytest, for an environment that lacks it.
PYTEST = "OPWATCH_PYTEST"
# A folder for records of the checks that this build has passed.
CHECKED = "OPWATCH_CHECKED"
# A folder for the answers that a reference has found right, which builds share.
RIGHT_ANSWERS = "OPWATCH_RIGHT_ANSWERS"

# Flags for how the process starts.

# Only list the benchmarks, and so don't import the framework.
DESCRIBE_ONLY = "OPWATCH_DESCRIBE_ONLY"
# Leave the allocator as it is, for a plain benchmark that lives among operators.
PLAIN_ALLOCATOR = "OPWATCH_PLAIN_ALLOCATOR"
# Align NumPy's arrays alike in every process.
ALIGN = "OPWATCH_ALIGN"
