// What happens to the modes of a column between its forward and inverse transforms along x₁.
// A block takes one column. The stages are those of the table in backend/mod.rs.

// The state's arrays. Between steps SUM is free, and holds each mode's share of the spectra.
constexpr int VELOCITY = 0, SUM = 3, NEXT = 6;

// A column's budget has the fields of `Budget`, in their order.
constexpr int NUDGED = 4, ENTRIES = 5;

INLINE Mode operator+(const Mode &a, const Mode &b) {
    return {{a[0] + b[0], a[1] + b[1], a[2] + b[2]}};
}
INLINE Mode operator*(Real factor, const Mode &a) {
    return {{factor * a[0], factor * a[1], factor * a[2]}};
}
INLINE Mode times_minus_i(const Mode &a) {
    return {{times_minus_i(a[0]), times_minus_i(a[1]), times_minus_i(a[2])}};
}

INLINE Real dot(const Mode &a, const Mode &b) {
    Real sum = 0;
    UNROLLED
    for (int c = 0; c < 3; c++) sum += a[c].re * b[c].re + a[c].im * b[c].im;
    return sum;
}

// One mode. A column is as long as its first lane, so the others end in modes that are not kept.
struct Wave {
    const ColumnArguments &a;
    int k1, squared;
    bool kept;
    Array<Real, 3> k;
    Index cell;

    INLINE Wave(const ColumnArguments &a, const Line &line, int k1)
        : a(a),
          k1(k1),
          squared(k1 * k1 + line.column.k2 * line.column.k2 + line.k3 * line.k3),
          kept(squared <= MAX_SQUARED && line.k3 <= REACH3),
          k{{Real(k1), Real(line.column.k2), Real(line.k3)}},
          cell(Index(line.column.start + line.column.reach + k1) * LANES + lane()) {}

    INLINE Cell &stored(int array) const { return a.state[array * a.state_cells + cell]; }

    INLINE Mode load(int first) const {
        return {{stored(first), stored(first + 1), stored(first + 2)}};
    }

    INLINE void store(int first, const Mode &mode) const {
        UNROLLED
        for (int c = 0; c < 3; c++) stored(first + c) = mode[c];
    }

    // The kept, solenoidal part. Lanes that are not kept may hold anything, even NaN.
    INLINE Mode project(const Mode &f) const {
        const Cell along =
            Real(1) / Real(max(squared, 1)) * (k[0] * f[0] + k[1] * f[1] + k[2] * f[2]);
        Mode part;
        UNROLLED
        for (int c = 0; c < 3; c++) part[c] = kept ? f[c] - k[c] * along : Cell{};
        return part;
    }

    INLINE Mode curl(const Mode &v) const {
        return {{times_i(k[1] * v[2] - k[2] * v[1]), times_i(k[2] * v[0] - k[0] * v[2]),
                 times_i(k[0] * v[1] - k[1] * v[0])}};
    }

    // s (v_ref − v) where it is observed.
    INLINE Mode misfit(const Mode &v) const {
        Mode gap = Real(-1) * v;
        UNROLLED
        for (int c = 0; c < 3; c++) {
            UNROLLED
            for (int slot = 0; slot < 2; slot++) {
                if (a.blend[slot] == 0) continue;
                gap[c] =
                    gap[c] + Real(a.blend[slot]) * a.references[slot][c * a.state_cells + cell];
            }
            gap[c] = squared <= a.observed_squared ? Real(a.strength[c]) * gap[c] : Cell{};
        }
        return gap;
    }
};

// Calls `visit` with each of this thread's modes.
template <class Visit>
INLINE void for_each_wave(const ColumnArguments &a, const Line &line, Visit visit) {
    const int reach = line.column.reach;
    ROLLED
    for (int k1 = int((member() + reach) % TEAM) - reach; k1 <= reach; k1 += TEAM) {
        visit(Wave(a, line, k1));
    }
}

// Turns |v|² into energy: ½ where k₃ = 0, and 1 where a mode stands for its conjugate too.
INLINE double weight(const Line &line) { return line.k3 == 0 ? 0.5 : 1.0; }

// Adds the mode's kicks, and returns by how much they changed |v|². Kicks are sorted by cell.
INLINE double kick(const ColumnArguments &a, Index cell, Mode &v) {
    unsigned low = 0, high = a.kick_count;
    while (low < high) {
        const unsigned middle = (low + high) / 2;
        if (a.kicks[middle].cell < cell) low = middle + 1;
        else high = middle;
    }
    double added = 0;
    for (; low < a.kick_count && a.kicks[low].cell == cell; low++) {
        UNROLLED
        for (int c = 0; c < 3; c++) {
            const double re = v[c].re, im = v[c].im;
            v[c] = {Real(re + a.kicks[low].change[2 * c]),
                    Real(im + a.kicks[low].change[2 * c + 1])};
            added += (v[c].re - re) * (v[c].re + re) + (v[c].im - im) * (v[c].im + im);
        }
    }
    return added;
}

template <int STAGE> INLINE void advance_modes(const ColumnArguments &a, const Spectrum<5> &line) {
    const Real scale = a.scale, coriolis = a.coriolis, half = 0.5, third = 1 / 3., sixth = 1 / 6.;
    Real before = 0, after = 0, lost = 0;
    double injected = 0;
    for_each_wave(a, line, [&](const Wave &wave) {
        // Every load comes before the first store, so that they are all in flight together.
        const Real e = a.decay[min(wave.squared, MAX_SQUARED)];
        const Mode old = wave.load(VELOCITY), sum = STAGE == 0 ? Mode{} : wave.load(SUM);
        const Cell v1 = STAGE == 0 ? old[0] : wave.stored(NEXT);
        const Cell v2 = STAGE == 0 ? old[1] : wave.stored(NEXT + 1);
        Mode h = scale * times_minus_i(line.get(wave.k1));
        h = wave.project({{h[0] + coriolis * v2, h[1] - coriolis * v1, h[2]}});

        Mode next = STAGE == 0   ? e * (old + half * h)
                    : STAGE == 1 ? e * old + half * h
                    : STAGE == 2 ? e * (e * old + h)
                                 : sum + sixth * h;
        if (STAGE < 3) {
            wave.store(SUM, STAGE == 0 ? (e * e) * (old + sixth * h) : sum + (e * third) * h);
            wave.stored(NEXT) = next[0];
            wave.stored(NEXT + 1) = next[1];
        } else {
            const Real start = dot(old, old), end = dot(next, next), fourth = (e * e) * (e * e);
            before += start;
            after += end;
            lost += (start + end) * ((1 - fourth) / (1 + fourth));
            if (wave.squared <= a.kicked_squared) injected += kick(a, wave.cell, next);
            wave.store(VELOCITY, next);
        }
        line.put(wave.k1, next);
    });
    if (STAGE == 3) {
        const double w = weight(line);
        sum_over_block<ENTRIES>({{w * before, w * after, w * lost, w * injected, 0}},
                                a.budgets + ENTRIES * blockIdx.x);
    }
}

// From the products of one stage to the velocity of the next.
KERNEL(advance, ColumnArguments, TILE_THREADS, TILE_BLOCKS) {
    const Spectrum<5> line(a);
    if (a.stage == 0) advance_modes<0>(a, line);
    else if (a.stage == 1) advance_modes<1>(a, line);
    else if (a.stage == 2) advance_modes<2>(a, line);
    else advance_modes<3>(a, line);
    line.hand_on();
}

// Hands on the stored velocity.
KERNEL(begin, ColumnArguments, TILE_THREADS, TILE_BLOCKS) {
    const Spectrum<0> line(a);
    for_each_wave(a, line, [&](const Wave &wave) { line.put(wave.k1, wave.load(VELOCITY)); });
    line.hand_on();
}

KERNEL(vorticity, ColumnArguments, TILE_THREADS, TILE_BLOCKS) {
    const Spectrum<0> line(a);
    for_each_wave(a, line,
                  [&](const Wave &wave) { line.put(wave.k1, wave.curl(wave.load(VELOCITY))); });
    line.hand_on();
}

// Hands on the misfit, to be masked at the points.
KERNEL(misfit, ColumnArguments, TILE_THREADS, TILE_BLOCKS) {
    const Spectrum<0> line(a);
    for_each_wave(a, line,
                  [&](const Wave &wave) { line.put(wave.k1, wave.misfit(wave.load(VELOCITY))); });
    line.hand_on();
}

// Adds the projection of the masked misfit to the velocity, and hands that on. With no fields to
// take in, the misfit is that of the observed modes.
template <int FIELDS> INLINE void pull(const ColumnArguments &a) {
    const Spectrum<FIELDS> line(a);
    Real added = 0;
    for_each_wave(a, line, [&](const Wave &wave) {
        const Mode old = wave.load(VELOCITY);
        const Mode change =
            wave.project(FIELDS ? Real(a.scale) * line.get(wave.k1) : wave.misfit(old));
        const Mode next = old + change;
        added += dot(change, next + old);
        wave.store(VELOCITY, next);
        line.put(wave.k1, next);
    });
    sum_over_block<1>({{weight(line) * added}}, a.budgets + ENTRIES * blockIdx.x + NUDGED);
    line.hand_on();
}

KERNEL(pull_points, ColumnArguments, TILE_THREADS, TILE_BLOCKS) { pull<3>(a); }

KERNEL(pull_modes, ColumnArguments, TILE_THREADS, TILE_BLOCKS) {
    const Column column = a.columns[blockIdx.x];
    if (column.k2 * column.k2 + column.k3 * column.k3 <= a.observed_squared) pull<0>(a);
}

// Stores each mode's share of the four fields of `Sums`. The products stay as they are.
KERNEL(measure, ColumnArguments, TILE_THREADS, TILE_BLOCKS) {
    const Spectrum<5> line(a);
    const Real w = weight(line);
    for_each_wave(a, line, [&](const Wave &wave) {
        const Mode v = wave.load(VELOCITY), curl = wave.curl(v);
        const Mode force = wave.project(Real(a.scale) * times_minus_i(line.get(wave.k1)));
        wave.stored(SUM) = {w * dot(v, v), 2 * w * dot(v, curl)};
        wave.stored(SUM + 1) = {2 * w * dot(v, force), 4 * w * dot(curl, force)};
    });
}
