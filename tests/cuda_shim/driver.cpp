// Stands in for libcuda.so.1, whose presence tells yoke that a driver is installed. Nothing calls into it.
