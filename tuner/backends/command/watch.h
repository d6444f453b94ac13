/* The few types and numbers of CUPTI and the driver that watch.c needs.
 *
 * CUPTI's own headers compile only beside a toolkit of their very version, and a user's is seldom that.
 * tests/backends/test_watcher.py holds these to NVIDIA's.
 */
#include <stddef.h>
#include <stdint.h>

enum {
  DOMAIN_DRIVER = 1,
  DOMAIN_RUNTIME = 2,
  CALL_EXIT = 1,
  ACTIVITY_CONCURRENT_KERNEL = 10,
  FLUSH_FORCED = 1,
  MEMORY_HOST = 1,
  MEMORY_UNIFIED = 4,
  POINTER_MEMORY_TYPE = 2,
  POINTER_IS_MANAGED = 8,
  CAPTURE_RELAXED = 2,
  NODE_COPY = 1,
  NODE_GRAPH = 4,
};
#define STREAM_PER_THREAD ((void*)2)

/* The start of CUpti_CallbackData. */
typedef struct {
  int site;
  const char* function;
  void* const* arguments;
  const int* status;
} ApiCall;

/* The start of CUpti_ActivityKernel4 and of all its successors. */
typedef struct {
  int kind;
  char settings[12];
  uint64_t start, end;
  char launch[72];
  const char* name;
} KernelRecord;

/* The source or the destination in the two structs below. */
typedef struct {
  int memory;
  const char* host;
  const char* device;
  void* array;
} Side;

/* CUDA_MEMCPY2D */
typedef struct {
  size_t from_x, from_y;
  Side from;
  size_t from_pitch;
  size_t to_x, to_y;
  Side to;
  size_t to_pitch;
  size_t width, height;
} Copy2D;

/* CUDA_MEMCPY3D */
typedef struct {
  size_t from_x, from_y, from_z, from_level;
  Side from;
  size_t from_reserved, from_pitch, from_height;
  size_t to_x, to_y, to_z, to_level;
  Side to;
  size_t to_reserved, to_pitch, to_height;
  size_t width, height, depth;
} Copy3D;
