// The same source serves the GPU. A kernel of plain CUDA would go here, on launch.context().stream.
#include "kernel.cpp"
