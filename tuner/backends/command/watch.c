/* CUDA injects this into a program. It records the kernels' times, and what is copied back to the host.
 *
 * Each process writes three files into $TUNER_WATCH, which watched.py reads:
 *   PID.log    a line for each event
 *   PID.times  for each launch: its start and end in ns, and the number of its kernel's `kernel` line
 *   PID.data   the copies, one after another
 *
 * The command's own process, and none that it starts, exits once it has copied back $TUNER_ENOUGH bytes.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "watch.h"

#define KEPT_BYTES (2ull << 30) /* Of later copies, only a hash is kept. */
#define BUFFER_BYTES (4 << 20)

static struct {
  int (*subscribe)(void**, void (*)(void*, int, uint32_t, const ApiCall*), void*);
  int (*enable_domain)(uint32_t, void*, int);
  int (*enable_activity)(int);
  int (*register_buffers)(void (*)(uint8_t**, size_t*, size_t*), void (*)(void*, uint32_t, uint8_t*, size_t, size_t));
  int (*next_record)(uint8_t*, size_t, KernelRecord**);
  int (*flush)(uint32_t);
} cupti;

static struct {
  int (*wait_for_stream)(void*);
  int (*wait_for_context)(void);
  int (*is_capturing)(void*, int*);
  int (*exchange_capture_mode)(int*);
  int (*pointer_attribute)(void*, int, const void*);
  int (*graph_nodes)(void*, void**, size_t*);
  int (*node_type)(void*, int*);
  int (*copy_of_node)(void*, Copy3D*);
  int (*graph_of_node)(void*, void**);
} driver;

/* Where a copy lands on the host: `depth` slices of `height` rows of `width` bytes. */
typedef struct {
  const char* start;
  size_t width, height, depth, pitch, slice_rows;
} Region;

/* A copy to the host that each launch of a graph makes. */
typedef struct GraphCopy {
  void *executable, *node;
  Region region;
  struct GraphCopy* next;
} GraphCopy;

static pid_t owner;
static int log_file, times_file, data_file;
static size_t kept_bytes, copied_bytes, enough_bytes;
static struct timespec copied_at;
static GraphCopy* graph_copies;
static int has_launched, has_failed, has_managed;
static pthread_mutex_t copies_lock = PTHREAD_MUTEX_INITIALIZER, times_lock = PTHREAD_MUTEX_INITIALIZER;
static __thread int is_own_call, has_copied_enough;

static void fail(const char* function, int error) {
  if (!has_failed++) dprintf(log_file, "failed %d %s\n", error, function);
}

static int write_all(int file, const void* data, size_t size) {
  for (ssize_t written; size; data = (const char*)data + written, size -= written) {
    written = write(file, data, size);
    if (written <= 0) {
      dprintf(log_file, "unwritten\n");
      return 0;
    }
  }
  return 1;
}

/* Kernels' times */

static uint64_t number_of(const char* name) {
  static char** names;
  static uint64_t count, last;
  if (count && !strcmp(names[last], name)) return last;
  for (last = 0; last < count; last++)
    if (!strcmp(names[last], name)) return last;
  names = realloc(names, ++count * sizeof *names);
  names[last] = strdup(name);
  dprintf(log_file, "kernel %s\n", name);
  return last;
}

static void give_buffer(uint8_t** buffer, size_t* size, size_t* most_records) {
  *buffer = malloc(BUFFER_BYTES);
  *size = BUFFER_BYTES;
  *most_records = 0;
}

static void take_buffer(void* context, uint32_t stream, uint8_t* buffer, size_t size, size_t used) {
  uint64_t* rows = malloc(used + 1); /* A row is smaller than its record. */
  size_t filled = 0;
  pthread_mutex_lock(&times_lock);
  for (KernelRecord* record = NULL; !cupti.next_record(buffer, used, &record);) {
    if (record->kind != ACTIVITY_CONCURRENT_KERNEL) continue;
    rows[filled++] = record->start;
    rows[filled++] = record->end;
    rows[filled++] = number_of(record->name ? record->name : "?");
  }
  write_all(times_file, rows, filled * sizeof *rows);
  pthread_mutex_unlock(&times_lock);
  free(rows);
  free(buffer);
}

/* Copies to the host */

static int is_on_host(const void* pointer) {
  int type = MEMORY_HOST, is_managed = 0; /* The driver does not know pageable memory. */
  driver.pointer_attribute(&type, POINTER_MEMORY_TYPE, pointer);
  driver.pointer_attribute(&is_managed, POINTER_IS_MANAGED, pointer);
  return type == MEMORY_HOST && !is_managed;
}

static Region flat(const void* start, size_t bytes) { return (Region){start, bytes, 1, 1, bytes, 1}; }

static const char* host_side(const Side* side) {
  if (side->memory == MEMORY_HOST) return side->host;
  return side->memory == MEMORY_UNIFIED && is_on_host(side->device) ? side->device : NULL;
}

static Region region_of_2d(const Copy2D* copy) {
  const char* start = host_side(&copy->to);
  if (!start || host_side(&copy->from)) return flat(NULL, 0);
  start += copy->to_y * copy->to_pitch + copy->to_x;
  return (Region){start, copy->width, copy->height, 1, copy->to_pitch, copy->height};
}

static Region region_of_3d(const Copy3D* copy) {
  const char* start = host_side(&copy->to);
  if (!start || host_side(&copy->from)) return flat(NULL, 0);
  start += (copy->to_z * copy->to_height + copy->to_y) * copy->to_pitch + copy->to_x;
  return (Region){start, copy->width, copy->height, copy->depth, copy->to_pitch, copy->to_height};
}

static uint64_t hash_of(uint64_t hash, const char* data, size_t size) {
  for (size_t at = 0; at < size; at += 8) {
    uint64_t word = 0;
    memcpy(&word, data + at, size - at < 8 ? size - at : 8);
    hash = (hash ^ word) * 0x9e3779b97f4a7c15ull;
    hash ^= hash >> 29;
  }
  return hash;
}

/* The caller holds copies_lock. */
static void keep(Region region) {
  size_t bytes = region.width * region.height * region.depth;
  if (!bytes) return;
  int fits = kept_bytes + bytes <= KEPT_BYTES;
  uint64_t hash = 0;
  for (size_t slice = 0; slice < region.depth; slice++) {
    for (size_t row = 0; row < region.height; row++) {
      const char* start = region.start + (slice * region.slice_rows + row) * region.pitch;
      if (!fits) hash = hash_of(hash, start, region.width);
      else if (!write_all(data_file, start, region.width)) return;
    }
  }
  if (fits) {
    kept_bytes += bytes;
    dprintf(log_file, "copy %zu\n", bytes);
  } else {
    dprintf(log_file, "hashed %zu %llx\n", bytes, (unsigned long long)hash);
  }
  copied_bytes += bytes;
  has_copied_enough = copied_bytes == enough_bytes;
  has_launched = 0; /* So the log shows whether a kernel follows the last copy. */
  clock_gettime(CLOCK_REALTIME, &copied_at);
}

/* Waits for the stream. Returns 0 where it is only being captured into a graph, so that nothing was copied. */
static int has_arrived(void* stream, const char* function) {
  int is_capturing = 0, mode = CAPTURE_RELAXED;
  if (!stream && strstr(function, "_ptsz")) stream = STREAM_PER_THREAD;
  driver.is_capturing(stream, &is_capturing);
  if (is_capturing) return 0;
  driver.exchange_capture_mode(&mode); /* Else waiting would end another stream's capture. */
  int error = driver.wait_for_stream(stream);
  driver.exchange_capture_mode(&mode);
  if (error) fail(function, error);
  return !error;
}

static int starts_with(const char* text, const char* start) { return !strncmp(text, start, strlen(start)); }

static int is_named(const char* function, const char* name) {
  return starts_with(function, name) && (!function[strlen(name)] || function[strlen(name)] == '_');
}

/* Every argument of these functions is a pointer or a size. `stream` becomes the place of the stream's. */
static Region region_of_call(const char* function, void* const* arguments, int* stream) {
  *stream = 3;
  if (starts_with(function, "cuMemcpyDtoH")) return flat(arguments[0], (size_t)arguments[2]);
  if (is_named(function, "cuMemcpy") || is_named(function, "cuMemcpyAsync")) {
    if (is_on_host(arguments[0]) && !is_on_host(arguments[1])) return flat(arguments[0], (size_t)arguments[2]);
  }
  *stream = 4;
  if (starts_with(function, "cuMemcpyAtoH")) return flat(arguments[0], (size_t)arguments[3]);
  *stream = 1;
  if (starts_with(function, "cuMemcpy2D")) return region_of_2d(arguments[0]);
  if (is_named(function, "cuMemcpy3D") || is_named(function, "cuMemcpy3DAsync")) return region_of_3d(arguments[0]);
  return flat(NULL, 0);
}

static void after_copy(const char* function, void* const* arguments) {
  int stream;
  Region region = region_of_call(function, arguments, &stream);
  if (!region.start || (strstr(function, "Async") && !has_arrived(arguments[stream], function))) return;
  pthread_mutex_lock(&copies_lock);
  keep(region);
  pthread_mutex_unlock(&copies_lock);
}

/* Graphs. The caller of each function holds copies_lock. */

static void note_copy(void* executable, void* node, Region region) {
  GraphCopy** place = &graph_copies;
  while (*place && ((*place)->executable != executable || (*place)->node != node)) place = &(*place)->next;
  if (!*place && !region.start) return;
  if (!*place) *place = calloc(1, sizeof **place);
  **place = (GraphCopy){executable, node, region, (*place)->next};
}

static void note_graph(void* executable, void* graph) {
  size_t count = 0;
  driver.graph_nodes(graph, NULL, &count);
  void** nodes = calloc(count + 1, sizeof *nodes);
  if (count) driver.graph_nodes(graph, nodes, &count);
  for (size_t index = 0; index < count; index++) {
    int type = -1;
    Copy3D copy;
    void* child;
    driver.node_type(nodes[index], &type);
    if (type == NODE_COPY && !driver.copy_of_node(nodes[index], &copy))
      note_copy(executable, nodes[index], region_of_3d(&copy));
    if (type == NODE_GRAPH && !driver.graph_of_node(nodes[index], &child)) note_graph(executable, child);
  }
  free(nodes);
}

static void forget_graph(void* executable) {
  for (GraphCopy** place = &graph_copies; *place;) {
    GraphCopy* copy = *place;
    if (copy->executable == executable) {
      *place = copy->next;
      free(copy);
    } else {
      place = &copy->next;
    }
  }
}

static void after_graph_call(const char* function, void* const* arguments) {
  if (starts_with(function, "cuGraphInstantiate")) {
    void* executable = *(void**)arguments[0];
    forget_graph(executable);
    note_graph(executable, arguments[1]);
  } else if (is_named(function, "cuGraphExecUpdate")) {
    forget_graph(arguments[0]);
    note_graph(arguments[0], arguments[1]);
  } else if (is_named(function, "cuGraphExecMemcpyNodeSetParams")) {
    note_copy(arguments[0], arguments[1], region_of_3d(arguments[2]));
  } else if (is_named(function, "cuGraphExecDestroy")) {
    forget_graph(arguments[0]);
  } else if (is_named(function, "cuGraphLaunch")) {
    for (GraphCopy* copy = graph_copies; copy; copy = copy->next)
      if (copy->executable == arguments[0] && has_arrived(arguments[1], function)) keep(copy->region);
  }
}

/* The program's calls */

static int is_kernels_fault(int error) { return error == 700 || error == 702 || error == 710 || (error >= 714 && error <= 719); }

/* A kernel that is still running has no time yet, and may still fail. */
static void finish_kernels(void) {
  int error = driver.wait_for_context();
  if (is_kernels_fault(error)) fail("its last kernels", error);
  cupti.flush(FLUSH_FORCED);
}

static void finish(void) {
  if (getpid() != owner) return; /* A forked child. */
  owner = 0;
  is_own_call = 1;
  finish_kernels();
  dprintf(log_file, "end %.3f\n", copied_at.tv_sec + copied_at.tv_nsec / 1e9);
}

static void after_call(const char* function, void* const* arguments, int error) {
  int is_launch = strstr(function, "Launch") != NULL;
  if (error && (is_launch || is_kernels_fault(error))) fail(function, error);
  if (error) return;
  if (is_launch && !has_launched++) dprintf(log_file, "launched\n");
  if (is_named(function, "cuMemAllocManaged") && !has_managed++) dprintf(log_file, "managed\n");
  if (starts_with(function, "cuMemcpy")) after_copy(function, arguments);
  if (starts_with(function, "cuGraph")) {
    pthread_mutex_lock(&copies_lock);
    after_graph_call(function, arguments);
    pthread_mutex_unlock(&copies_lock);
  }
  if (has_copied_enough) {
    finish();
    _exit(0);
  }
}

static void on_call(void* unused, int domain, uint32_t number, const ApiCall* call) {
  const char* function = call->function;
  if (is_own_call || !function) return;
  is_own_call = 1;
  if (call->site == CALL_EXIT) {
    /* A few functions of the runtime return something other than an error. */
    int has_status = call->status && !strstr(function, "GetError") && !strstr(function, "CreateChannelDesc");
    after_call(function, call->arguments, has_status ? *call->status : 0);
  } else if (is_named(function, "cudaDeviceReset") || is_named(function, "cuCtxDestroy")) {
    finish_kernels();
  }
  is_own_call = 0;
}

/* Starting */

static int open_file(const char* suffix) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%d.%s", getenv("TUNER_WATCH"), (int)owner, suffix);
  return open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

static void find_functions(void* library, void* table, const char* const* names) {
  for (void** place = table; *names; place++, names++) *place = dlsym(library, *names);
}

int InitializeInjection(void) {
  if (owner) return 1;
  owner = getpid();
  log_file = open_file("log");
  times_file = open_file("times");
  data_file = open_file("data");
  if (getsid(0) == owner) { /* keeper.py gives the command a session of its own. */
    dprintf(log_file, "command\n");
    enough_bytes = strtoull(getenv("TUNER_ENOUGH"), NULL, 10);
  }

  /* PyTorch has loaded a CUPTI of its own, and two would not work side by side. */
  const char* path = getenv("TUNER_CUPTI");
  void* library = dlopen(strrchr(path, '/') + 1, RTLD_NOW | RTLD_NOLOAD);
  if (!library) library = dlopen(path, RTLD_NOW);
  if (!library) {
    dprintf(log_file, "refused %s\n", dlerror());
    return 1;
  }
  find_functions(library, &cupti, (const char*[]){
      "cuptiSubscribe", "cuptiEnableDomain", "cuptiActivityEnable", "cuptiActivityRegisterCallbacks",
      "cuptiActivityGetNextRecord", "cuptiActivityFlushAll", NULL});
  find_functions(dlopen("libcuda.so.1", RTLD_NOW), &driver, (const char*[]){
      "cuStreamSynchronize", "cuCtxSynchronize", "cuStreamIsCapturing", "cuThreadExchangeStreamCaptureMode",
      "cuPointerGetAttribute", "cuGraphGetNodes", "cuGraphNodeGetType", "cuGraphMemcpyNodeGetParams",
      "cuGraphChildGraphNodeGetGraph", NULL});

  void* subscriber;
  int error = cupti.subscribe(&subscriber, on_call, NULL);
  if (!error) error = cupti.enable_domain(1, subscriber, DOMAIN_DRIVER);
  if (!error) error = cupti.enable_domain(1, subscriber, DOMAIN_RUNTIME);
  if (!error) error = cupti.register_buffers(give_buffer, take_buffer);
  if (!error) error = cupti.enable_activity(ACTIVITY_CONCURRENT_KERNEL);
  if (error) {
    dprintf(log_file, "refused error %d\n", error);
    return 1;
  }
  atexit(finish);
  void (**before_exit)(void) = dlsym(RTLD_DEFAULT, "tuner_before_exit"); /* trace.c calls it in _exit. */
  if (before_exit) *before_exit = finish;
  return 1;
}
