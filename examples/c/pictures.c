// pictures MODEL PICTURE...: runs a model on each picture at its own size, and prints each output's shape and sum.
//
//   cc pictures.c $(pkg-config --cflags --libs anysize) -o pictures
#include <anysize/anysize.h>
#include <inttypes.h>
#include <stdio.h>

static void print_output(const anysize_tensors* outputs, size_t index) {
  printf("%s", anysize_tensors_name(outputs, index));
  for (size_t axis = 0; axis < anysize_tensors_rank(outputs, index); ++axis)
    printf(" %" PRId64, anysize_tensors_shape(outputs, index)[axis]);
  if (anysize_tensors_dtype(outputs, index) == ANYSIZE_FLOAT32) {
    const float* values = anysize_tensors_data(outputs, index);
    double sum = 0;
    for (size_t i = 0; i < anysize_tensors_bytes(outputs, index) / sizeof(float); ++i) sum += values[i];
    printf(": %g", sum);
  }
  printf("\n");
}

static anysize_error* run_picture(const anysize_engine* engine, const char* path) {
  const char* name = anysize_tensors_name(anysize_engine_inputs(engine), 0);
  anysize_tensors* inputs = NULL;
  anysize_tensors* outputs = NULL;
  anysize_error* error = anysize_tensors_new(&inputs);
  if (!error) error = anysize_tensors_read_picture(inputs, name, path);
  if (!error) error = anysize_run(engine, inputs, NULL, &outputs);
  for (size_t index = 0; index < anysize_tensors_count(outputs); ++index) print_output(outputs, index);
  anysize_tensors_free(outputs);
  anysize_tensors_free(inputs);
  return error;
}

int main(int argc, char** argv) {
  if (argc < 3) {
    fprintf(stderr, "usage: pictures MODEL PICTURE...\n");
    return 2;
  }
  const char* options[] = {"fit", "none", "threads", "2", NULL};
  anysize_engine* engine = NULL;
  anysize_error* error = anysize_load(argv[1], options, &engine);
  for (int i = 2; i < argc && !error; ++i) error = run_picture(engine, argv[i]);

  const int status = error ? 1 : 0;
  if (error) fprintf(stderr, "%s\n", anysize_error_message(error));
  anysize_error_free(error);
  anysize_engine_free(engine);
  return status;
}
