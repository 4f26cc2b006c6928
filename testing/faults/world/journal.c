/* Preloaded into the server. Before each write to a file it notes what the write replaces, and after
 * each sync it notes that too, so that `power.py` can undo whatever was never synced.
 *
 * Each process has a journal of its own, in the folder that FAULTS_JOURNALS names. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <unistd.h>

/* A write is followed by the `replaced` bytes that were at `offset`. A sync has the time at which it
 * began, because it promises nothing for a write that another thread makes meanwhile. */
struct entry {
    uint64_t is_sync, time, device, inode, size_before, offset, length, replaced;
};

/* Held from a write's entry to the end of that write, so that the times order them truly. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int journal = -1;
static off_t journal_size;

static uint64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ull + time.tv_nsec;
}

static int is_file(int file, struct stat *status) {
    return fstat(file, status) == 0 && S_ISREG(status->st_mode);
}

/* If the journal has no room, the call that it was to describe fails as on a full disk. */
static int append(struct entry entry, void *replaced) {
    if (journal < 0) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/XXXXXX", getenv("FAULTS_JOURNALS"));
        if ((journal = mkostemp(path, O_CLOEXEC)) < 0) abort();
    }
    struct iovec parts[] = {{&entry, sizeof entry}, {replaced, entry.replaced}};
    ssize_t size = sizeof entry + entry.replaced;
    if (pwritev(journal, parts, 2, journal_size) != size) {
        syscall(SYS_ftruncate, journal, journal_size);
        errno = ENOSPC;
        return -1;
    }
    journal_size += size;
    return 0;
}

/* A file that is open only for writing is opened again. No other is, since closing any descriptor of
 * a file drops the locks that SQLite holds on it. */
static ssize_t read_at(int file, void *bytes, size_t length, off_t offset) {
    if ((fcntl(file, F_GETFL) & O_ACCMODE) != O_WRONLY) return pread(file, bytes, length, offset);
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    int readable = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t count = pread(readable, bytes, length, offset);
    close(readable);
    return count;
}

static int note_write(int file, uint64_t offset, uint64_t length) {
    struct stat status;
    if (fstat(file, &status) < 0) return -1;
    uint64_t size = status.st_size, tail = offset < size ? size - offset : 0;
    uint64_t replaced = length < tail ? length : tail;
    void *before = malloc(replaced + 1);
    if (!before || (replaced && read_at(file, before, replaced, offset) != (ssize_t)replaced)) abort();
    struct entry entry = {0, now(), status.st_dev, status.st_ino, size, offset, length, replaced};
    int result = append(entry, before);
    free(before);
    return result;
}

ssize_t pwrite64(int file, const void *bytes, size_t length, off64_t offset) {
    pthread_mutex_lock(&lock);
    ssize_t result = note_write(file, offset, length);
    if (result == 0) result = syscall(SYS_pwrite64, file, bytes, length, offset);
    pthread_mutex_unlock(&lock);
    return result;
}

ssize_t write(int file, const void *bytes, size_t length) {
    struct stat status;
    if (!is_file(file, &status)) return syscall(SYS_write, file, bytes, length);
    pthread_mutex_lock(&lock);
    off_t offset = fcntl(file, F_GETFL) & O_APPEND ? status.st_size : lseek(file, 0, SEEK_CUR);
    ssize_t result = note_write(file, offset, length);
    if (result == 0) result = syscall(SYS_write, file, bytes, length);
    pthread_mutex_unlock(&lock);
    return result;
}

int ftruncate64(int file, off64_t size) {
    struct stat status;
    if (!is_file(file, &status)) return syscall(SYS_ftruncate, file, size);
    pthread_mutex_lock(&lock);
    int result = note_write(file, size, size < status.st_size ? status.st_size - size : 0);
    if (result == 0) result = syscall(SYS_ftruncate, file, size);
    pthread_mutex_unlock(&lock);
    return result;
}

int fsync(int file) {
    struct stat status;
    if (!is_file(file, &status)) return syscall(SYS_fsync, file);
    pthread_mutex_lock(&lock);
    struct entry entry = {.is_sync = 1, now(), status.st_dev, status.st_ino};
    pthread_mutex_unlock(&lock);
    /* The time that a disk takes. A tmpfs takes none, and no cut would fall inside a commit. */
    usleep(2000);
    if (syscall(SYS_fsync, file) < 0) return -1;
    pthread_mutex_lock(&lock);
    int result = append(entry, NULL);
    pthread_mutex_unlock(&lock);
    return result;
}

ssize_t pwrite(int file, const void *bytes, size_t length, off_t offset) {
    return pwrite64(file, bytes, length, offset);
}

int ftruncate(int file, off_t size) { return ftruncate64(file, size); }

int fdatasync(int file) { return fsync(file); }
