/* Preloaded into a command and all that it starts. It notes the files that they use, and protects the user's.
 *
 * Each event is appended to $TUNER_TRACE as a letter, the process's id, a space, a path and a zero byte:
 *   r read   w written   a absent   l listed   x a program or library   d a write that was denied
 *   c another change: a removal, or a new folder
 *
 * Nothing below $TUNER_PROTECTED may be written, nor anything that a link in $TUNER_COPY leads out to.
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Declares `next`, the function that the wrapper of this name stands in front of. */
#define NEXT(name)               \
  static __typeof__(name)* next; \
  if (!next) next = dlsym(RTLD_NEXT, #name)

void (*tuner_before_exit)(void);

/* Copied at the start, since a program may clear its environment. */
static char log_path[PATH_MAX], protected_folder[PATH_MAX], copy_folder[PATH_MAX], scratch_folder[PATH_MAX];
static char home_caches[PATH_MAX];

static int raw_open(const char* path, int flags, mode_t mode) {
  return syscall(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, mode);
}

/* Fills `whole`, which has PATH_MAX bytes. Returns 0 if the path cannot be told. */
static int make_absolute(char* whole, int folder, const char* path) {
  long length = 0;
  if (!path || !*path) return 0;
  if (*path != '/') {
    char link[32];
    sprintf(link, "/proc/self/fd/%d", folder);
    length = folder == AT_FDCWD ? syscall(SYS_getcwd, whole, PATH_MAX) - 1 : readlink(link, whole, PATH_MAX - 1);
    if (length <= 0) return 0;
    whole[length++] = '/';
  }
  return snprintf(whole + length, PATH_MAX - length, "%s", path) < PATH_MAX - length;
}

static void note(char kind, int folder, const char* path) {
  int error = errno;
  char event[PATH_MAX + 16];
  int start = sprintf(event, "%c%d ", kind, (int)getpid());
  if (*log_path && make_absolute(event + start, folder, path)) {
    /* Opened each time: programs close descriptors that they do not know. */
    int file = raw_open(log_path, O_WRONLY | O_APPEND, 0);
    if (file >= 0) {
      syscall(SYS_write, file, event, strlen(event) + 1);
      syscall(SYS_close, file);
    }
  }
  errno = error;
}

static int is_below(const char* path, const char* folder) {
  size_t length = strlen(folder);
  return length && !strncmp(path, folder, length) && (path[length] == '/' || folder[length - 1] == '/');
}

/* A large file is only linked into the copy, until something writes it. */
static void replace_link(const char* path, int keeps_content) {
  struct stat status;
  int old = raw_open(path, O_RDONLY, 0);
  if (old < 0) return;
  if (!fstat(old, &status) && !syscall(SYS_unlinkat, AT_FDCWD, path, 0)) {
    int new = raw_open(path, O_WRONLY | O_CREAT, status.st_mode & 0777);
    while (keeps_content && sendfile(new, old, NULL, 1 << 30) > 0) {}
    close(new);
  }
  close(old);
}

/* Whether the entry at `path` may be made, changed or removed. `flags` are those of an open, or -1. */
static int may_write(int folder, const char* path, int flags) {
  char whole[PATH_MAX], real[PATH_MAX];
  struct stat status;
  int error = errno;
  if (!*protected_folder || !make_absolute(whole, folder, path)) return 1;
  char* name = strrchr(whole, '/');
  *name = 0;
  int has_parent = realpath(whole, real) != NULL;
  *name = '/';
  errno = error;
  if (!has_parent || strlen(real) + strlen(name) >= PATH_MAX) return 1;
  strcat(real, name);
  if (is_below(real, copy_folder)) {
    int is_linked_out = flags != -1 && realpath(whole, real) && !is_below(real, copy_folder);
    if (is_linked_out && !stat(real, &status) && S_ISREG(status.st_mode)) replace_link(whole, !(flags & O_TRUNC));
    errno = error;
    return 1;
  }
  size_t hidden = strlen(home_caches);
  int is_cache = hidden && !strncmp(real, home_caches, hidden) && strncmp(protected_folder, home_caches, hidden);
  if (is_cache || is_below(real, scratch_folder)) return 1;
  if (!is_below(real, protected_folder) && !is_below(whole, copy_folder)) return 1;
  note('d', AT_FDCWD, real);
  errno = EROFS;
  return 0;
}

static int writes(int flags) { return (flags & O_ACCMODE) != O_RDONLY || (flags & O_CREAT); }

static void note_open(int folder, const char* path, int flags, int has_opened) {
  if (has_opened && !(flags & (O_DIRECTORY | O_PATH))) note(writes(flags) ? 'w' : 'r', folder, path);
  if (!has_opened && errno == ENOENT && !writes(flags)) note('a', folder, path);
}

static int open_noting(int folder, const char* path, int flags, mode_t mode) {
  NEXT(openat64);
  if (writes(flags) && !(flags & O_DIRECTORY) && !may_write(folder, path, flags)) return -1;
  int file = next(folder, path, flags, mode);
  note_open(folder, path, flags, file >= 0);
  return file;
}

#define OPEN_WITH_MODE(folder)                                                               \
  {                                                                                          \
    va_list rest;                                                                            \
    va_start(rest, flags);                                                                   \
    mode_t mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0; \
    va_end(rest);                                                                            \
    return open_noting(folder, path, flags, mode);                                           \
  }

int open(const char* path, int flags, ...) OPEN_WITH_MODE(AT_FDCWD)
int open64(const char* path, int flags, ...) OPEN_WITH_MODE(AT_FDCWD)
int openat(int folder, const char* path, int flags, ...) OPEN_WITH_MODE(folder)
int openat64(int folder, const char* path, int flags, ...) OPEN_WITH_MODE(folder)
int __open_2(const char* path, int flags) { return open_noting(AT_FDCWD, path, flags, 0); }
int __open64_2(const char* path, int flags) { return open_noting(AT_FDCWD, path, flags, 0); }
int __openat_2(int folder, const char* path, int flags) { return open_noting(folder, path, flags, 0); }
int __openat64_2(int folder, const char* path, int flags) { return open_noting(folder, path, flags, 0); }
int creat(const char* path, mode_t mode) { return open_noting(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode); }
int creat64(const char* path, mode_t mode) { return creat(path, mode); }

static int flags_of(const char* mode) {
  if (*mode == 'w') return O_WRONLY | O_CREAT | O_TRUNC;
  return *mode == 'a' || strchr(mode, '+') ? O_RDWR : O_RDONLY;
}

FILE* fopen64(const char* path, const char* mode) {
  NEXT(fopen64);
  if (writes(flags_of(mode)) && !may_write(AT_FDCWD, path, flags_of(mode))) return NULL;
  FILE* file = next(path, mode);
  note_open(AT_FDCWD, path, flags_of(mode), file != NULL);
  return file;
}

FILE* freopen64(const char* path, const char* mode, FILE* stream) {
  NEXT(freopen64);
  if (writes(flags_of(mode)) && !may_write(AT_FDCWD, path, flags_of(mode))) return NULL;
  FILE* file = next(path, mode, stream);
  note_open(AT_FDCWD, path, flags_of(mode), file != NULL);
  return file;
}

FILE* fopen(const char* path, const char* mode) { return fopen64(path, mode); }
FILE* freopen(const char* path, const char* mode, FILE* stream) { return freopen64(path, mode, stream); }

DIR* opendir(const char* path) {
  NEXT(opendir);
  note('l', AT_FDCWD, path);
  return next(path);
}

int renameat2(int old_folder, const char* old, int new_folder, const char* new, unsigned flags) {
  if (!may_write(old_folder, old, -1) || !may_write(new_folder, new, -1)) return -1;
  note('w', new_folder, new);
  return syscall(SYS_renameat2, old_folder, old, new_folder, new, flags);
}

int renameat(int old_folder, const char* old, int new_folder, const char* new) {
  return renameat2(old_folder, old, new_folder, new, 0);
}

int rename(const char* old, const char* new) { return renameat2(AT_FDCWD, old, AT_FDCWD, new, 0); }

int unlinkat(int folder, const char* path, int flags) {
  NEXT(unlinkat);
  int exists = !faccessat(folder, path, F_OK, 0);
  if (exists && !may_write(folder, path, -1)) return -1;
  if (exists) note('c', folder, path);
  return next(folder, path, flags);
}

int unlink(const char* path) { return unlinkat(AT_FDCWD, path, 0); }

int mkdirat(int folder, const char* path, mode_t mode) {
  NEXT(mkdirat);
  int exists = !faccessat(folder, path, F_OK, 0);
  if (!exists && !may_write(folder, path, -1)) return -1;
  if (!exists) note('c', folder, path);
  return next(folder, path, mode);
}

int mkdir(const char* path, mode_t mode) { return mkdirat(AT_FDCWD, path, mode); }

/* The loader opens libraries without any of the functions above. */
static int note_library(struct dl_phdr_info* library, size_t size, void* unused) {
  if (strchr(library->dlpi_name, '/')) note('x', AT_FDCWD, library->dlpi_name);
  return 0;
}

__attribute__((destructor)) static void note_libraries(void) { dl_iterate_phdr(note_library, NULL); }

/* Python's forked processes end this way, without their exit handlers. */
void _exit(int status) {
  if (tuner_before_exit) tuner_before_exit();
  for (;;) syscall(SYS_exit_group, status);
}

static void copy_setting(char* setting, const char* name, const char* suffix) {
  const char* value = getenv(name);
  if (value && *value) snprintf(setting, PATH_MAX, "%s%s", value, suffix);
}

__attribute__((constructor)) static void start(void) {
  copy_setting(log_path, "TUNER_TRACE", "");
  copy_setting(protected_folder, "TUNER_PROTECTED", "");
  copy_setting(copy_folder, "TUNER_COPY", "");
  copy_setting(scratch_folder, "TUNER_SCRATCH", "");
  copy_setting(home_caches, "HOME", "/.");
  note('x', AT_FDCWD, (const char*)getauxval(AT_EXECFN));
  note_libraries();
}
