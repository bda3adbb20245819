"""The kernels. Each is a plain loop over one task; `Program` says how work is cut into tasks."""
