// Older toolkits included <new> by themselves.
#include <new>
