/* The bandwidth that plain C reaches. `out` may be `b`, as it is for our own triad. */
#include <stddef.h>

void triad(float *out, const float *b, const float *c, size_t count) {
#pragma GCC ivdep
    for (size_t i = 0; i < count; i++) out[i] = b[i] + 3.0f * c[i];
}
