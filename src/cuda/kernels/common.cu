// The kernels that every card runs.
#include "cuda/kernels/fibres.cuh"
#include "cuda/kernels/pictures.cuh"
#include "cuda/kernels/plain_product.cuh"
#include "cuda/kernels/pointwise.cuh"
