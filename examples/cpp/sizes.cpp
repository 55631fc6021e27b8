// sizes MODEL: runs a model that takes one picture at two sizes, and prints each output's shape and sum.
#include <anysize/engine.h>

#include <algorithm>
#include <iostream>
#include <numeric>

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: sizes MODEL\n";
    return 2;
  }
  try {
    const auto engine = anysize::Engine::load(argv[1], {.threads = 2});
    for (const anysize::Shape& shape : {anysize::Shape{1, 3, 64, 64}, anysize::Shape{1, 3, 37, 101}}) {
      anysize::Tensor image(anysize::DType::float32, shape);
      std::ranges::fill(image.values<float>(), 0.5F);

      for (const auto& [name, tensor] : engine.run({{engine.inputs().front().name, image}})) {
        std::cout << name;
        for (const auto length : tensor.shape()) std::cout << ' ' << length;
        const auto values = tensor.values<float>();
        std::cout << ": " << std::accumulate(values.begin(), values.end(), 0.0) << '\n';
      }
    }
  } catch (const anysize::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
