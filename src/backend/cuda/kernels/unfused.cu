// The three passes for any N: what happens before, between and after cuFFT's transforms.

// A line's modes, in the columns that cuFFT has transformed along x₁.
template <int FIELDS> struct Spectrum : Line {
    const ColumnArguments &a;

    INLINE explicit Spectrum(const ColumnArguments &a) : Line(a), a(a) {}

    INLINE Cell &at(int field, int k1) const {
        return work[field * a.field_cells + Index(index_of(k1)) * a.plane_cells];
    }

    INLINE Mode get(int k1) const {
        Mode mode = {};
        UNROLLED
        for (int field = 0; field < FIELDS; field++) {
            absorb<FIELDS>(field, k1, at(field, k1), mode[0], mode[1], mode[2]);
        }
        return mode;
    }

    INLINE void put(int k1, const Mode &mode) const {
        UNROLLED
        for (int c = 0; c < 3; c++) at(c, k1) = mode[c];
    }

    // Leaves what was `put` as the first three fields.
    INLINE void hand_on() const {
        for (int index = column.reach + 1 + member(); index < N - column.reach; index += TEAM) {
            put(index, {});
        }
    }
};

KERNEL(to_band, PlaneArguments, TILE_THREADS, CROSSING_BLOCKS) {
    const Crossing line(a);
    for (int index = member(); index < N; index += TEAM) {
        const int k2 = wavenumber(index);
        line.point(index) = line.keeps(k2) ? *line.mode(line.tile_of(k2)) : Cell{};
    }
}

KERNEL(from_band, PlaneArguments, TILE_THREADS, CROSSING_BLOCKS) {
    const Crossing line(a);
    for (int k2 = int(member()) - REACH2; k2 <= REACH2; k2 += TEAM) {
        if (line.keeps(k2)) *line.mode(line.tile_of(k2)) = line.point(index_of(k2));
    }
}

// A block's pair of lines along x₃, and its whole complex line for cuFFT.
struct WholePair : Pair {
    INLINE explicit WholePair(const PlaneArguments &a) : Pair(a, blockIdx.x) {}

    INLINE Cell *line(int field) const {
        return a.lines + field * a.line_cells + start(blockIdx.y);
    }
};

// The grid's third side counts fields, here and in `from_pairs`.
KERNEL(to_pairs, PlaneArguments, PAIR_THREADS, PAIR_BLOCKS) {
    const WholePair pair(a);
    for (int index = threadIdx.x; index < N; index += PAIR_THREADS) {
        const int k3 = wavenumber(index);
        pair.line(blockIdx.z)[index] = pair.read(blockIdx.z, magnitude(k3), k3 < 0);
    }
}

KERNEL(from_pairs, PlaneArguments, PAIR_THREADS, PAIR_BLOCKS) {
    const WholePair pair(a);
    const Cell *line = pair.line(blockIdx.z);
    for (int k3 = threadIdx.x; k3 < WRITTEN; k3 += PAIR_THREADS) {
        pair.write(blockIdx.z, k3, line[k3], line[index_of(-k3)]);
    }
}

KERNEL(multiply_pairs, PlaneArguments, PAIR_THREADS, PAIR_BLOCKS) {
    const WholePair pair(a);
    Real speed = 0;
    for (int x3 = threadIdx.x; x3 < N; x3 += PAIR_THREADS) {
        const Cell v1 = pair.line(0)[x3], v2 = pair.line(1)[x3], v3 = pair.line(2)[x3];
        speed = larger(speed, speed_of(v1, v2, v3));
        UNROLLED
        for (int field = 0; field < 5; field++) {
            pair.line(field)[x3] = stress(field, v1, v2, v3);
        }
    }
    raise_to(a.speed, speed);
}

// Zeroes three fields wherever nothing is observed.
KERNEL(mask_pairs, PlaneArguments, PAIR_THREADS, PAIR_BLOCKS) {
    const WholePair pair(a);
    for (int x3 = threadIdx.x; x3 < N; x3 += PAIR_THREADS) {
        UNROLLED
        for (int field = 0; field < 3; field++) {
            pair.line(field)[x3] = pointwise(pair.line(field)[x3], pair.observed(x3));
        }
    }
}

KERNEL(survey_pairs, PlaneArguments, PAIR_THREADS, PAIR_BLOCKS) {
    const WholePair pair(a);
    for (int field = 0; field < 3; field++) {
        Tally tally(pair, field, shared_cells());
        for (int x3 = threadIdx.x; x3 < N; x3 += PAIR_THREADS) tally.add(pair.line(field)[x3]);
        tally.finish();
    }
}
