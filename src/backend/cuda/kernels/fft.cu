// A Stockham transform of length N, a power of two, in the registers of TEAM threads.
//
// Member t of the team holds the elements t + TEAM·j, for j < HELD, before and after. Each pass
// does butterflies of up to HELD elements, and between passes they cross through shared memory.

constexpr int HELD = N / TEAM;
using Held = Array<Cell, HELD>;

// A spare cell after every HELD keeps both sides of a crossing free of bank conflicts. For
// numbers with no bit in common, padded(a + b) = padded(a) + padded(b).
INLINE constexpr unsigned padded(unsigned index) { return index + index / HELD; }
constexpr int CROSSING = N + N / HELD;

// Whether any member's element `j` has a wavenumber of at most `reach`. Code for the others is
// never generated, which prunes the first or last butterflies too.
INLINE constexpr bool within_reach(int j, int reach) {
    return TEAM * j <= reach || N - (TEAM * j + TEAM - 1) <= reach;
}

// cos(2π·sixteenths/16), for 0 to 8.
INLINE constexpr double cosine(int sixteenths) {
    const int m = sixteenths > 4 ? 8 - sixteenths : sixteenths;
    const double value = m == 0   ? 1
                         : m == 1 ? 0.92387953251128675613
                         : m == 2 ? 0.70710678118654752440
                         : m == 3 ? 0.38268343236508977173
                                  : 0;
    return sixteenths > 4 ? -value : value;
}

// Σ x[q] exp(SIGN·2πi·q·m/RADIX) for each m.
template <int SIGN, int RADIX> INLINE Array<Cell, RADIX> butterfly(const Array<Cell, RADIX> &x) {
    if constexpr (RADIX == 1) {
        return x;
    } else {
        Array<Cell, RADIX / 2> even, odd;
        UNROLLED
        for (int q = 0; q < RADIX / 2; q++) even[q] = x[2 * q], odd[q] = x[2 * q + 1];
        even = butterfly<SIGN>(even);
        odd = butterfly<SIGN>(odd);
        Array<Cell, RADIX> sums;
        UNROLLED
        for (int m = 0; m < RADIX / 2; m++) {
            const int angle = m * 16 / RADIX;
            if (angle % 4 == 0) {
                const Cell b = odd[m];
                const Cell turned = angle == 0 ? b : SIGN > 0 ? times_i(b) : times_minus_i(b);
                sums[m] = even[m] + turned;
                sums[m + RADIX / 2] = even[m] - turned;
            } else {
                // As cos·(1 + i tan), the turn and both sums take six multiply-adds.
                const double cos = cosine(angle), sin = SIGN * cosine(magnitude(4 - angle));
                const Cell sheared = plus(odd[m], Real(sin / cos), times_i(odd[m]));
                sums[m] = plus(even[m], Real(cos), sheared);
                sums[m + RADIX / 2] = plus(even[m], Real(-cos), sheared);
            }
        }
        return sums;
    }
}

// WIDTH teams have their cells side by side in shared memory.
template <int WIDTH> struct Team {
    unsigned t;
    Cell *cells;
    const Cell *twiddles;

    static INLINE void meet() {
        if (WIDTH == 1 && TEAM <= 32) __syncwarp();
        else __syncthreads();
    }

    // DONE is the product of the radices of earlier passes.
    template <int SIGN, int DONE = 1> INLINE void transform(Held &held) const {
        constexpr int RADIX = N / DONE < HELD ? N / DONE : HELD, COUNT = HELD / RADIX;
        // The layout of `Shape::twiddles`.
        constexpr int TABLE = 2 * N * ((RADIX > 2) + (RADIX > 4) + (RADIX > 8)) + DONE * RADIX;
        UNROLLED
        for (int i = 0; i < COUNT; i++) {
            const Cell *turns = twiddles + TABLE + (t + TEAM * i) % DONE;
            Array<Cell, RADIX> x;
            UNROLLED
            for (int q = 0; q < RADIX; q++) {
                x[q] = held[i + COUNT * q];
                if (DONE > 1 && q > 0) {
                    const Cell turn = turns[q * DONE];
                    x[q] = plus(turn.re * x[q], SIGN > 0 ? turn.im : -turn.im, times_i(x[q]));
                }
            }
            x = butterfly<SIGN>(x);
            UNROLLED
            for (int q = 0; q < RADIX; q++) held[i + COUNT * q] = x[q];
        }
        if constexpr (DONE * RADIX < N) {
            Cell *to = cells + padded(t / DONE * DONE * HELD + t % DONE) * WIDTH;
            const Cell *from = cells + padded(t) * WIDTH;
            meet();
            UNROLLED
            for (int q = 0; q < HELD; q++) to[padded(q * DONE) * WIDTH] = held[q];
            meet();
            UNROLLED
            for (int j = 0; j < HELD; j++) held[j] = from[padded(TEAM * j) * WIDTH];
            transform<SIGN, DONE * RADIX>(held);
        }
    }
};
