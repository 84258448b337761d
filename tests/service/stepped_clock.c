/* Preloaded into the service: its wall clock is off by the seconds in the file $CLOCK_OFFSET. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
    int failed = syscall(SYS_clock_gettime, clock, now);
    FILE *file = clock == CLOCK_REALTIME ? fopen(getenv("CLOCK_OFFSET"), "r") : NULL;
    long offset_s;
    if (file) {
        if (fscanf(file, "%ld", &offset_s) == 1) now->tv_sec += offset_s;
        fclose(file);
    }
    return failed;
}
