"""The GPU as a worker sees it: whether kernels run, why not, and how long they take on the device."""
