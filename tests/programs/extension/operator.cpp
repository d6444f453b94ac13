#include <ATen/core/Tensor.h>
#include <torch/library.h>

void launch_halve(float* values, int count);

TORCH_LIBRARY(halving, library) {
  library.def("halve", [](at::Tensor values) { launch_halve(values.data_ptr<float>(), values.numel()); });
}
