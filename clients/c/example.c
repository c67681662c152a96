// Runs a model with one input on zeros, and prints the outputs. Dynamic dimensions get size 64,
// but a dynamic first axis gets size 1.
//
//   cc example.c $(pkg-config --cflags --libs inferry) -o example
//   ./example MODEL [DEVICE]

#include <inferry.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static bool Require(bool condition, const char* message) {
  if (!condition) fprintf(stderr, "%s\n", message);
  return condition;
}

static bool Check(inferry_status status) {
  return Require(status == INFERRY_OK, inferry_last_error());
}

static void Print(const inferry_tensor* tensor) {
  const inferry_type type = inferry_tensor_type(tensor);
  printf("%s: %s [", inferry_tensor_name(tensor), inferry_type_name(type));
  for (size_t axis = 0; axis < inferry_tensor_rank(tensor); ++axis)
    printf("%s%" PRId64, axis > 0 ? "," : "", inferry_tensor_shape(tensor)[axis]);
  printf("]");
  const float* values = inferry_tensor_data(tensor);
  if (type == INFERRY_FLOAT32 && values != NULL) printf(", starting with %f", values[0]);
  printf("\n");
}

static void PrintResult(const inferry_session* session, const inferry_result* result) {
  const inferry_tensors* outputs = inferry_result_outputs(result);
  for (size_t i = 0; i < inferry_tensors_count(outputs); ++i) Print(inferry_tensors_at(outputs, i));
  printf("%.3f ms on %s\n", (double)inferry_result_compute_ns(result) / 1e6,
         inferry_session_device_name(session));
}

static bool RunOnZeros(inferry_session* session) {
  const inferry_tensors* inputs = inferry_session_inputs(session);
  if (!Require(inferry_tensors_count(inputs) == 1, "this example feeds exactly one input"))
    return false;
  const inferry_tensor* input = inferry_tensors_at(inputs, 0);
  const char* name = inferry_tensor_name(input);
  const inferry_type type = inferry_tensor_type(input);
  const size_t rank = inferry_tensor_rank(input);
  int64_t shape[rank + 1];  // C has no empty arrays.
  size_t bytes = inferry_type_size(type);
  for (size_t axis = 0; axis < rank; ++axis) {
    shape[axis] = inferry_tensor_shape(input)[axis];
    if (shape[axis] == INFERRY_OPEN) shape[axis] = axis == 0 ? 1 : 64;
    bytes *= (size_t)shape[axis];
  }

  void* zeros = calloc(bytes, 1);
  inferry_feeds* feeds = NULL;
  inferry_result* result = NULL;
  const bool ok = Require(zeros != NULL, "out of memory") && Check(inferry_feeds_create(&feeds)) &&
                  Check(inferry_feeds_set(feeds, name, type, shape, rank, zeros, bytes)) &&
                  Check(inferry_session_run(session, feeds, &result));
  if (ok) PrintResult(session, result);

  // These accept NULL, so failures need no separate cleanup.
  inferry_result_destroy(result);
  inferry_feeds_destroy(feeds);
  free(zeros);
  return ok;
}

int main(int argc, char** argv) {
  if (!Require(argc == 2 || argc == 3, "usage: example MODEL [DEVICE]")) return 1;

  inferry_options* options = NULL;
  inferry_session* session = NULL;
  const bool ok = Check(inferry_options_create(&options)) &&
                  Check(inferry_options_set_device(options, argc == 3 ? argv[2] : "")) &&
                  Check(inferry_session_open_file(argv[1], options, &session)) &&
                  RunOnZeros(session);
  inferry_session_close(session);
  inferry_options_destroy(options);
  return ok ? 0 : 1;
}
