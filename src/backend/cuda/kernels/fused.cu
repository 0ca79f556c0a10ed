// The three passes with their transforms inside, for N a power of two.

INLINE Team<LANES> tile_team(const Cell *twiddles) {
    return {member(), shared_cells() + lane(), twiddles};
}

// That of a tile thread's element `j`. TEAM divides N/2, so its sign is known from `j` alone.
INLINE int held_wavenumber(int j) { return int(member()) + TEAM * j - (2 * j < HELD ? 0 : N); }

// A line's modes between its forward and inverse transforms along x₁. They wait in shared memory,
// where each thread touches only its own: those with k₁ ≡ member() modulo TEAM.
template <int FIELDS> struct Spectrum : Line {
    const ColumnArguments &a;

    INLINE Cell &at(int component, int k1) const {
        const int row = CROSSING + component * (2 * REACH1 + 1) + REACH1 + k1;
        return shared_cells()[row * LANES + lane()];
    }

    INLINE Cell &point(int field, int j) const {
        return (work + field * a.field_cells)[Index(member() + TEAM * j) * a.plane_cells];
    }

    INLINE explicit Spectrum(const ColumnArguments &a) : Line(a), a(a) {
        UNROLLED
        for (int field = 0; field < FIELDS; field++) {
            Held held;
            UNROLLED
            for (int j = 0; j < HELD; j++) held[j] = point(field, j);
            tile_team(a.twiddles).transform<-1>(held);
            UNROLLED
            for (int j = 0; j < HELD; j++) {
                const int k1 = held_wavenumber(j);
                if (within_reach(j, REACH1) && magnitude(k1) <= column.reach) {
                    absorb<FIELDS>(field, k1, held[j], at(0, k1), at(1, k1), at(2, k1));
                }
            }
        }
    }

    INLINE Mode get(int k1) const { return {{at(0, k1), at(1, k1), at(2, k1)}}; }

    INLINE void put(int k1, const Mode &mode) const {
        UNROLLED
        for (int c = 0; c < 3; c++) at(c, k1) = mode[c];
    }

    // Leaves what was `put` as the first three fields.
    INLINE void hand_on() const {
        ROLLED
        for (int field = 0; field < 3; field++) {
            Held held;
            UNROLLED
            for (int j = 0; j < HELD; j++) {
                const int k1 = held_wavenumber(j);
                const bool kept = within_reach(j, REACH1) && magnitude(k1) <= column.reach;
                held[j] = kept ? at(field, k1) : Cell{};
            }
            tile_team(a.twiddles).transform<1>(held);
            UNROLLED
            for (int j = 0; j < HELD; j++) point(field, j) = held[j];
        }
    }
};

// Calls `move(j, cell, streaming)` for each element that the tile keeps. All places are looked up
// first and the choice is made once, or else each access would wait for the one before.
//
// While a band is meant to stay in the L2 cache, the columns stream: they are evicted first.
template <class Move> INLINE void for_each_kept(const Crossing &line, Move move) {
    Array<unsigned, HELD> tiles;
    UNROLLED
    for (int j = 0; j < HELD; j++) {
        if (within_reach(j, REACH2))
            tiles[j] = line.tile_of(max(-REACH2, min(held_wavenumber(j), REACH2)));
    }
    const auto all = [&](bool streaming) {
        UNROLLED
        for (int j = 0; j < HELD; j++) {
            if (within_reach(j, REACH2) && line.keeps(held_wavenumber(j))) {
                move(j, reinterpret_cast<Real2 *>(line.mode(tiles[j])), streaming);
            }
        }
    };
    if (line.a.streaming) all(true);
    else all(false);
}

KERNEL(to_band, PlaneArguments, TILE_THREADS, CROSSING_BLOCKS) {
    const Crossing line(a);
    Held held = {};
    for_each_kept(line, [&](int j, const Real2 *cell, bool streaming) {
        const Real2 value = streaming ? __ldcs(cell) : *cell;
        held[j] = {value.x, value.y};
    });
    tile_team(a.twiddles).transform<1>(held);
    UNROLLED
    for (int j = 0; j < HELD; j++) line.point(member() + TEAM * j) = held[j];
}

KERNEL(from_band, PlaneArguments, TILE_THREADS, CROSSING_BLOCKS) {
    const Crossing line(a);
    Held held;
    UNROLLED
    for (int j = 0; j < HELD; j++) held[j] = line.point(member() + TEAM * j);
    tile_team(a.twiddles).transform<-1>(held);
    for_each_kept(line, [&](int j, Real2 *cell, bool streaming) {
        const Real2 value = {held[j].re, held[j].im};
        if (streaming) __stcs(cell, value);
        else *cell = value;
    });
}

constexpr int PAIRS = PAIR_THREADS / TEAM;

// The team of one pair of lines along x₃.
struct PairTeam : Pair {
    Team<1> team;

    INLINE explicit PairTeam(const PlaneArguments &a)
        : Pair(a, blockIdx.x * PAIRS + threadIdx.x / TEAM),
          team{threadIdx.x % TEAM, shared_cells() + threadIdx.x / TEAM * CROSSING, a.twiddles} {}

    INLINE Held modes(int field) const {
        Held held;
        UNROLLED
        for (int j = 0; j < HELD; j++) {
            const unsigned at = team.t + TEAM * j;
            const bool upper = 2 * j >= HELD;
            held[j] = within_reach(j, REACH3) ? read(field, upper ? N - at : at, upper) : Cell{};
        }
        return held;
    }

    INLINE void transform_and_write(int field, Held &held) const {
        team.transform<-1>(held);
        team.meet();
        UNROLLED
        for (int j = HELD / 2; j < HELD; j++) {
            if (within_reach(j, WRITTEN - 1)) team.cells[team.t + TEAM * j] = held[j];
        }
        team.meet();
        UNROLLED
        for (int j = 0; TEAM * j < WRITTEN; j++) {
            const unsigned k3 = team.t + TEAM * j;
            if (k3 < WRITTEN) write(field, k3, held[j], k3 == 0 ? held[0] : team.cells[N - k3]);
        }
    }
};

// Inverse along x₃, the five products, and forward again. The points never reach memory.
KERNEL(multiply_pairs, PlaneArguments, PAIR_THREADS, PAIR_BLOCKS) {
    const PairTeam pair(a);
    // Registers hold v₁, v₂ and a product. A fourth line would spill, so v₃ is in shared memory.
    Cell *v3 = shared_cells() + PAIRS * CROSSING + threadIdx.x;
    Held held = pair.modes(2), v1 = pair.modes(0), v2 = pair.modes(1);
    pair.team.transform<1>(held);
    UNROLLED
    for (int j = 0; j < HELD; j++) v3[j * PAIR_THREADS] = held[j];
    pair.team.transform<1>(v1);
    pair.team.transform<1>(v2);
    Real speed = 0;
    UNROLLED
    for (int field = 0; field < 5; field++) {
        UNROLLED
        for (int j = 0; j < HELD; j++) {
            const Cell third = v3[j * PAIR_THREADS];
            held[j] = stress(field, v1[j], v2[j], third);
            if (field == 4) speed = larger(speed, speed_of(v1[j], v2[j], third));
        }
        pair.transform_and_write(field, held);
    }
    raise_to(a.speed, speed);
}

// Zeroes three fields wherever nothing is observed.
KERNEL(mask_pairs, PlaneArguments, PAIR_THREADS, PAIR_BLOCKS) {
    const PairTeam pair(a);
    ROLLED
    for (int field = 0; field < 3; field++) {
        Held held = pair.modes(field);
        pair.team.transform<1>(held);
        UNROLLED
        for (int j = 0; j < HELD; j++) {
            held[j] = pointwise(held[j], pair.observed(pair.team.t + TEAM * j));
        }
        pair.transform_and_write(field, held);
    }
}

KERNEL(survey_pairs, PlaneArguments, PAIR_THREADS, PAIR_BLOCKS) {
    const PairTeam pair(a);
    ROLLED
    for (int field = 0; field < 3; field++) {
        Held held = pair.modes(field);
        pair.team.transform<1>(held);
        Tally tally(pair, field, shared_cells() + PAIRS * CROSSING);
        UNROLLED
        for (int j = 0; j < HELD; j++) tally.add(held[j]);
        tally.finish();
    }
}

static_assert(HELD * PAIR_THREADS * sizeof(Cell) >= MAX_BINS * sizeof(unsigned));
static_assert(TILE_SHARED >= (CROSSING + 3 * (2 * REACH1 + 1)) * LANES * sizeof(Cell));
static_assert(CROSSING_SHARED >= CROSSING * LANES * sizeof(Cell));
static_assert(PAIR_SHARED >= (PAIRS * CROSSING + HELD * PAIR_THREADS) * sizeof(Cell));
