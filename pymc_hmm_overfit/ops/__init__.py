"""The PyTensor side: the forward algorithm as a scan, and the Ops that run kernels in its place."""
