// What the probe shares with the device code of an instrumented build (harness/watch.cuh). It lies in device memory.
#ifndef CUDA_REFACTOR_WATCH_H
#define CUDA_REFACTOR_WATCH_H
struct cuda_refactor_launch_state {
    unsigned long long junk;         // the byte for new heap blocks and local variables
    unsigned long long skew;         // 1 delays high warps, 2 low warps, and 3 all of them between statements
    unsigned long long delayed;      // how much of the budget is spent
    unsigned long long allocates;    // from the device heap
    unsigned long long fell_back;    // the support header put a buffer there
    unsigned long long misplaced_line;  // of a thread's slice or row that is not where it should be
    unsigned long long row_line, workspace, rows_end;  // the probe checks that one allocation holds all rows
};

struct cuda_refactor_heap_block {
    unsigned long long address, size;
};

enum { cuda_refactor_heap_slots = 1 << 20 };

struct cuda_refactor_watch {
    struct cuda_refactor_launch_state launch;  // set before each launch
    unsigned long long live_blocks;
    unsigned long long overrun_line;  // of a subscript outside a new array
    struct cuda_refactor_heap_block blocks[cuda_refactor_heap_slots];  // a hash table
};
#endif
