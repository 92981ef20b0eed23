// Stands in for OpenMP's header, which comes with the host compiler and not with libclang.
#pragma once

typedef struct { void *opaque; } omp_lock_t;
extern "C" {
int omp_get_thread_num(void), omp_get_num_threads(void), omp_get_max_threads(void), omp_get_num_procs(void);
int omp_in_parallel(void);
double omp_get_wtime(void);
void omp_set_num_threads(int), omp_set_dynamic(int), omp_set_nested(int);
void omp_init_lock(omp_lock_t *), omp_destroy_lock(omp_lock_t *), omp_set_lock(omp_lock_t *), omp_unset_lock(omp_lock_t *);
}
