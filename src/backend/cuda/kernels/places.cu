// Where a thread finds its data in each of the three passes, and the arithmetic that the fused
// kernels share with those around cuFFT. geometry.rs describes the arrays.
//
// The passes along x₁ and x₂ give a block one tile: LANES neighbouring k₃, each with TEAM threads.

using Mode = Array<Cell, 3>;

INLINE unsigned lane() { return threadIdx.x % LANES; }
INLINE unsigned member() { return threadIdx.x / LANES; }

// One thread's line along x₁.
struct Line {
    Column column;
    int k3;
    // At field 0 and x₁ = 0.
    Cell *work;

    INLINE explicit Line(const ColumnArguments &a)
        : column(a.columns[blockIdx.x]),
          k3(column.k3 + P2 * lane()),
          work(a.work + Index(blockIdx.x) * LANES + lane()) {}

    // Takes in one of FIELDS transformed fields. Three fields are a vector, and are just kept.
    // Five are Basdevant's stress T, and leave k·T.
    template <int FIELDS>
    INLINE void absorb(int field, int k1, Cell value, Cell &d1, Cell &d2, Cell &d3) const {
        const Real x = k1, y = column.k2, z = k3;
        if (FIELDS == 3) {
            (field == 0 ? d1 : field == 1 ? d2 : d3) = value;
        } else if (field == 0) {
            d1 = x * value;
        } else if (field == 1) {
            d2 = y * value;
        } else if (field == 2) {
            d1 = plus(d1, y, value);
            d2 = plus(d2, x, value);
        } else if (field == 3) {
            d1 = plus(d1, z, value);
            d3 = x * value;
        } else {
            d2 = plus(d2, z, value);
            d3 = plus(d3, y, value);
        }
    }
};

// One thread's line along x₂. The grid of blocks is (tile, plane, field).
struct Crossing {
    const PlaneArguments &a;
    // The largest k₂² that the tile keeps.
    int limit;
    // At tile 0, and at x₂ = 0.
    Cell *work;
    Cell *band;

    INLINE explicit Crossing(const PlaneArguments &a) : a(a) {
        const int k3 = a.place + P2 * LANES * blockIdx.x;
        const unsigned within = blockIdx.x * LANES + lane();
        limit = min(REACH2 * REACH2, MAX_SQUARED - k3 * k3);
        work = a.work + blockIdx.z * a.field_cells + within;
        band = a.band + blockIdx.z * a.band_cells + Index(blockIdx.y) * a.plane_stride + within;
    }

    INLINE bool keeps(int k2) const { return k2 * k2 <= limit; }

    INLINE unsigned tile_of(int k2) const {
        const Row row = a.rows[k2 + REACH2];
        return row.start + (a.first_plane + blockIdx.y) * row.pitch;
    }

    INLINE Cell *mode(unsigned tile) const { return work + Index(tile) * LANES; }

    INLINE Cell &point(unsigned x2) const { return band[Index(x2) * x2_stride(a)]; }

    // A constant where it can be, which saves the address arithmetic of every access.
    static INLINE unsigned x2_stride(const PlaneArguments &a) {
        return BY_PLANE ? PITCH : a.x2_stride;
    }
};

// The k₃ below this are written back. Padding is included where that fills memory sectors.
constexpr int WRITTEN = P2 > 1 ? REACH3 + 1 : PITCH < N / 2 ? PITCH : REACH3 + 1;

// Two real lines along x₃, at neighbouring x₂, as the two parts of one complex line. The grid of
// blocks is (group of pairs, plane). At the end of the pencil, either line may be missing.
struct Pair {
    const PlaneArguments &a;
    unsigned index;
    bool has_first, has_second;
    Cell *first;

    INLINE Pair(const PlaneArguments &a, unsigned index)
        : a(a),
          index(index),
          has_first(2 * index < a.width),
          has_second(2 * index + 1 < a.width),
          first(a.band + Index(blockIdx.y) * a.plane_stride + Index(2 * index) * stride()) {}

    INLINE unsigned stride() const { return Crossing::x2_stride(a); }

    INLINE Cell *at(int field, unsigned k3) const {
        const unsigned peer = k3 % P2, slot = peer - (peer > a.place);
        const unsigned x2 = P2 == 1 ? 0 : peer == a.place ? a.first_x2 : N + slot * a.width;
        return first + field * a.band_cells + Index(x2) * stride() + k3 / P2;
    }

    // The complex line's coefficient of wavenumber `k3`, or of `-k3` if `mirrored`.
    INLINE Cell read(int field, unsigned k3, bool mirrored) const {
        Cell p = {}, q = {};
        if (k3 <= REACH3 && has_first) p = *at(field, k3);
        if (k3 <= REACH3 && has_second) q = at(field, k3)[stride()];
        if (mirrored) return conjugate(p) + times_i(conjugate(q));
        return k3 == 0 ? Cell{p.re, q.re} : p + times_i(q);
    }

    // Parts the two lines, from the coefficients of `k3` and `-k3`. They come out doubled.
    INLINE void write(int field, unsigned k3, Cell up, Cell down) const {
        if (has_first) *at(field, k3) = up + conjugate(down);
        if (has_second) at(field, k3)[stride()] = times_minus_i(up - conjugate(down));
    }

    // Its start in an array stored [plane][pair][x₃].
    INLINE Index start(unsigned plane) const {
        return (Index(plane) * ((a.width + 1) / 2) + index) * N;
    }

    INLINE Cell observed(unsigned x3) const {
        return has_first ? a.observed[start(a.first_plane + blockIdx.y) + x3] : Cell{};
    }
};

INLINE Cell stress(int field, Cell v1, Cell v2, Cell v3) {
    if (field >= 2) return pointwise(field == 4 ? v2 : v1, field == 2 ? v2 : v3);
    const Cell square = field == 0 ? pointwise(v1, v1) : pointwise(v2, v2);
    return {fma(-v3.re, v3.re, square.re), fma(-v3.im, v3.im, square.im)};
}

INLINE Real speed_of(Cell v1, Cell v2, Cell v3) {
    return larger(fabs(v1.re) + fabs(v2.re) + fabs(v3.re), fabs(v1.im) + fabs(v2.im) + fabs(v3.im));
}

// Raises the f64 at `most` to the largest `value` of the block, none of which is negative. Such
// numbers are ordered as their bits are, and a maximum is the same in any order. So this atomic,
// unlike a sum, gives the same result on every launch.
INLINE void raise_to(Index *most, Real value) {
    UNROLLED
    for (int span = 16; span > 0; span /= 2) {
        value = larger(value, __shfl_xor_sync(WHOLE_WARP, value, span));
    }
    if (threadIdx.x % 32 == 0) atomicMax(most, Index(__double_as_longlong(value)));
}

// One block's part in the survey of a field: its largest magnitude if there are no bins yet, and
// then its histogram. `counts` is room in shared memory.
struct Tally {
    const Pair &pair;
    int field;
    unsigned *counts;
    Real largest = 0;

    INLINE Tally(const Pair &pair, int field, Cell *room)
        : pair(pair), field(field), counts(reinterpret_cast<unsigned *>(room)) {
        for (unsigned bin = threadIdx.x; bin < pair.a.bins; bin += PAIR_THREADS) counts[bin] = 0;
        __syncthreads();
    }

    INLINE void add(Real value) {
        const PlaneArguments &a = pair.a;
        const int bin = (value + a.extents[field]) * a.per_width[field];
        largest = larger(largest, fabs(value));
        if (a.bins > 0) atomicAdd(counts + max(0, min(bin, int(a.bins) - 1)), 1u);
    }

    INLINE void add(Cell points) {
        if (pair.has_first) add(points.re);
        if (pair.has_second) add(points.im);
    }

    INLINE void finish() const {
        const PlaneArguments &a = pair.a;
        __syncthreads();
        for (unsigned bin = threadIdx.x; bin < a.bins; bin += PAIR_THREADS) {
            if (counts[bin] > 0) atomicAdd(a.tallies + field * a.bins + bin, Index(counts[bin]));
        }
        if (a.bins == 0) raise_to(a.tallies + field, largest);
    }
};
