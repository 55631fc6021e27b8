// anysize for C99, and for every language that can call C:
//
//   anysize_engine* engine;
//   anysize_tensors *inputs, *outputs;
//   const char* options[] = {"threads", "2", "fit", "letterbox:640", NULL};
//   anysize_error* error = anysize_load("model.onnx", options, &engine);
//   if (!error) error = anysize_tensors_new(&inputs);
//   if (!error) error = anysize_tensors_read_picture(inputs, "input", "photo.jpg");
//   if (!error) error = anysize_run(engine, inputs, NULL, &outputs);
//
// A function that can fail returns an error, or NULL on success. What it makes comes back through its last argument,
// which is NULL after a failure. The caller frees both, and freeing NULL does nothing. A const pointer that a function
// returns lives as long as the handle that it came from. Asked about a NULL handle, or an index past the end, a
// function that cannot fail returns NULL or 0.
//
// Any number of threads may use an engine at once, and any other handle for as long as none of them changes it.
// Later releases only add to this file.
#ifndef ANYSIZE_ANYSIZE_H
#define ANYSIZE_ANYSIZE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)
// NOLINTBEGIN(modernize-use-using)

/// Such as "0.1.0".
const char* anysize_version(void);

// Errors

typedef struct anysize_error anysize_error;

/// Take a cause that you do not know for ANYSIZE_OTHER.
typedef enum anysize_cause {
  ANYSIZE_OTHER = 0,
  /// A fault in anysize itself.
  ANYSIZE_INTERNAL = 1,
  ANYSIZE_INVALID_MODEL = 2,
  ANYSIZE_INVALID_INPUT = 3,
  /// A node cannot take the sizes of its inputs.
  ANYSIZE_SIZE_RULE = 4,
  /// A size does not fit 64 bits.
  ANYSIZE_OVERFLOW = 5,
  /// More memory would be needed than may be used. None of it was taken.
  ANYSIZE_MEMORY_LIMIT = 6,
  /// The system refused memory.
  ANYSIZE_OUT_OF_MEMORY = 7,
  /// One of the caller's functions ended the work.
  ANYSIZE_STOPPED = 8
} anysize_cause;

/// Written for the user. Like a report's text, it holds nothing that a terminal would obey but line feeds.
const char* anysize_error_message(const anysize_error* error);
anysize_cause anysize_error_cause(const anysize_error* error);
/// The part of the model at fault, such as "Add 'fpn/add_2'". Empty if there is none.
const char* anysize_error_node(const anysize_error* error);
void anysize_error_free(anysize_error* error);

// Tensors

/// Numbered as in ONNX.
typedef enum anysize_dtype {
  ANYSIZE_NO_DTYPE = 0,
  ANYSIZE_FLOAT32 = 1,
  ANYSIZE_UINT8 = 2,
  ANYSIZE_INT8 = 3,
  ANYSIZE_UINT16 = 4,
  ANYSIZE_INT16 = 5,
  ANYSIZE_INT32 = 6,
  ANYSIZE_INT64 = 7,
  ANYSIZE_BOOL = 9,
  ANYSIZE_FLOAT16 = 10,
  ANYSIZE_FLOAT64 = 11,
  ANYSIZE_UINT32 = 12,
  ANYSIZE_UINT64 = 13,
  ANYSIZE_BFLOAT16 = 16
} anysize_dtype;

/// A list of named tensors, each dense and row-major. One with no data serves to state a shape.
typedef struct anysize_tensors anysize_tensors;

anysize_error* anysize_tensors_new(anysize_tensors** tensors);
void anysize_tensors_free(anysize_tensors* tensors);

/// Copies the name and the shape. `data` stays the caller's, and must last until the runs that use it have returned.
anysize_error* anysize_tensors_add(anysize_tensors* tensors, const char* name, anysize_dtype dtype, size_t rank,
                                   const int64_t* shape, const void* data);

/// Adds a JPEG, PNG, TIFF, WebP or BMP file's picture, upright, as uint8 of height x width x channels. An engine with
/// the option "fit" takes it as it is.
anysize_error* anysize_tensors_read_picture(anysize_tensors* tensors, const char* name, const char* path);
anysize_error* anysize_tensors_decode_picture(anysize_tensors* tensors, const char* name, const void* file,
                                              size_t bytes);

/// Fills a piece of an input, or takes a piece of an output: the box of `shape` elements whose first is at the index
/// `start`. It is called on the thread that runs, and `data` is valid only meanwhile. Any result but 0 ends the run.
typedef int (*anysize_piece_function)(void* user, const int64_t* start, const int64_t* shape, void* data);

/// Adds a tensor that is too large to hold, for a run with the option "tiled". An input's pieces overlap, and may be
/// asked for again. Each element of an output comes once.
anysize_error* anysize_tensors_add_sliced(anysize_tensors* tensors, const char* name, anysize_dtype dtype, size_t rank,
                                          const int64_t* shape, anysize_piece_function function, void* user);

size_t anysize_tensors_count(const anysize_tensors* tensors);
const char* anysize_tensors_name(const anysize_tensors* tensors, size_t index);
anysize_dtype anysize_tensors_dtype(const anysize_tensors* tensors, size_t index);
size_t anysize_tensors_rank(const anysize_tensors* tensors, size_t index);
/// A length that is not known is -1.
const int64_t* anysize_tensors_shape(const anysize_tensors* tensors, size_t index);
/// NULL and 0 for a tensor that has no data, or is sliced.
const void* anysize_tensors_data(const anysize_tensors* tensors, size_t index);
size_t anysize_tensors_bytes(const anysize_tensors* tensors, size_t index);

// Engines

/// A compiled model.
typedef struct anysize_engine anysize_engine;

/// Compiles an ONNX file or an engine file. `options` is NULL, or keys and values in turn and then NULL. The keys are
/// the arguments of Python's `load`, and the values are as on the command line. Repeat a key to give a list.
anysize_error* anysize_load(const char* path, const char* const* options, anysize_engine** engine);
/// The same, from a file's content, which is not needed afterwards.
anysize_error* anysize_load_bytes(const void* file, size_t bytes, const char* const* options, anysize_engine** engine);
void anysize_engine_free(anysize_engine* engine);

/// Writes an engine file. On failure, a file already at `path` is left as it was.
anysize_error* anysize_engine_save(const anysize_engine* engine, const char* path);

/// Their names, types and shapes, with -1 for each length that changes from run to run.
const anysize_tensors* anysize_engine_inputs(const anysize_engine* engine);
const anysize_tensors* anysize_engine_outputs(const anysize_engine* engine);

/// The text that the model's author stored under this key, or NULL.
const char* anysize_engine_metadata(const anysize_engine* engine, const char* key);
/// What the user should hear about loading it, such as the guesses of the option "unfreeze". NULL after the last.
const char* anysize_engine_warning(const anysize_engine* engine, size_t index);

/// The outputs of a run at the shapes of `inputs`, without data, and with -1 for each length that the data decides.
/// A size that the model cannot take gives the error that the run would.
anysize_error* anysize_output_shapes(const anysize_engine* engine, const anysize_tensors* inputs,
                                     anysize_tensors** outputs);
/// Bytes of working memory, outputs and fitted pictures for such a run.
anysize_error* anysize_memory_needed(const anysize_engine* engine, const anysize_tensors* inputs, size_t* bytes);
/// Where the fit puts the picture at `index`. Its point (x, y) lies at (x * scale[0] + offset[0], y * scale[1] +
/// offset[1]) in the model's input.
anysize_error* anysize_placement(const anysize_engine* engine, const anysize_tensors* inputs, size_t index,
                                 double scale[2], double offset[2]);

// Running

/// Wherever one is taken, NULL asks for all outputs, in new memory.
typedef struct anysize_run_options anysize_run_options;

anysize_error* anysize_run_options_new(anysize_run_options** options);
void anysize_run_options_free(anysize_run_options* options);

/// Asks for an output. Once any is asked for, runs give just those, in this order.
anysize_error* anysize_run_options_select(anysize_run_options* options, const char* output);

/// Has runs write the outputs that `out` names to its data or through its piece functions, which must last as long.
/// Each must have its output's type and shape. `out` itself is not needed afterwards.
anysize_error* anysize_run_options_write_to(anysize_run_options* options, const anysize_tensors* out);

/// Called between kernels, on the thread that runs. `done` goes from 0 to 1 in a run in pieces, and is 0 in any other.
/// Any result but 0 ends the run, and the engine stays usable.
typedef int (*anysize_progress_function)(void* user, double done);
anysize_error* anysize_run_options_watch(anysize_run_options* options, anysize_progress_function function, void* user);

/// The outputs outlive later runs and the engine.
anysize_error* anysize_run(const anysize_engine* engine, const anysize_tensors* inputs,
                           const anysize_run_options* options, anysize_tensors** outputs);

/// Gives each item's inputs, and then NULL. They must last until the next call, or until the results are freed. It is
/// called from `anysize_results_next`, some items ahead of the results.
typedef const anysize_tensors* (*anysize_item_function)(void* user);

typedef struct anysize_results anysize_results;

/// Runs many items, each at its own size, with the results of `anysize_run` but faster where they are small. Nothing is
/// taken or run until a result is asked for. Items are not sliced, and outputs go to new memory.
anysize_error* anysize_run_many(const anysize_engine* engine, anysize_item_function items, void* user,
                                const anysize_run_options* options, anysize_results** results);
/// The next item's outputs, or its error, after which the items go on. After the last, both are NULL. An error whose
/// cause is ANYSIZE_STOPPED counts as no item.
anysize_error* anysize_results_next(anysize_results* results, anysize_tensors** outputs);
void anysize_results_free(anysize_results* results);

// Checking and repairing

typedef struct anysize_report anysize_report;

/// Finds which sizes a model takes, and what is frozen. Only a file that cannot be read is an error. The options are
/// "shapes" (NAME=1x3x480x640), "target", "match" and "exported_at" (as "shapes").
anysize_error* anysize_check(const char* path, const char* const* options, anysize_report** report);

/// Makes a fixed-size model dynamic, and writes it to `output_path`. The options are "axes", "other_exports", "choose"
/// (NODE=READING), "resize" (NODE=RULE), "match", "interpolate_tables" and "exported_at" (NAME=1x3x64x64).
anysize_error* anysize_unfreeze(const char* path, const char* output_path, const char* const* options,
                                anysize_report** report);

/// What the command of the same name prints.
const char* anysize_report_text(const anysize_report* report);
/// A check's report for a program. NULL for a repair's.
const char* anysize_report_json(const anysize_report* report);
/// How much needs a person's attention: a check's warnings and errors, or a repair's guesses.
size_t anysize_report_findings(const anysize_report* report);
void anysize_report_free(anysize_report* report);

// NOLINTEND(modernize-use-using)
#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
