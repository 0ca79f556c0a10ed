// What passes between the device and the host: budgets, spectra and modes.
//
// Each sum has a block of its own, which looks for its terms. That costs more than letting the
// terms find their sums with atomics, but the order of additions is the same on every launch.

// The budget of all columns. It also clears the speed that follows it, for the next sweep.
KERNEL(total_budget, SumArguments, PLAIN_THREADS, 1) {
    Array<double, ENTRIES> sums = {};
    for (unsigned column = threadIdx.x; column < a.column_count; column += PLAIN_THREADS) {
        UNROLLED
        for (int i = 0; i < ENTRIES; i++) sums[i] += a.budgets[ENTRIES * column + i];
    }
    sum_over_block(sums, a.sums);
    if (threadIdx.x == 0) a.sums[ENTRIES] = 0;
}

// The largest integer whose square is at most `value`, or −1 if that is negative.
INLINE int root(int value) {
    if (value < 0) return -1;
    const int guess = sqrtf(value);
    return guess - (guess * guess > value) + ((guess + 1) * (guess + 1) <= value);
}

// What `measure` stored of one mode.
INLINE Cell share(const SumArguments &a, int array, const Column &column, int k1, int lane) {
    const Index cell = Index(column.start + column.reach + k1) * LANES + lane;
    return a.state[(SUM + array) * a.state_cells + cell];
}

// A block for each |k|².
KERNEL(sum_by_squared, SumArguments, PLAIN_THREADS, 1) {
    Array<double, 4> sums = {};
    for (unsigned index = member(); index < a.column_count; index += PLAIN_THREADS / LANES) {
        const Column column = a.columns[index];
        const int k3 = column.k3 + P2 * lane();
        const int left = int(blockIdx.x) - column.k2 * column.k2 - k3 * k3, k1 = root(left);
        if (left < 0 || k1 * k1 != left || k1 > column.reach) continue;
        for (int sign = k1 == 0 ? 1 : -1; sign <= 1; sign += 2) {
            UNROLLED
            for (int array = 0; array < 2; array++) {
                const Cell cell = share(a, array, column, sign * k1, lane());
                sums[2 * array] += cell.re;
                sums[2 * array + 1] += cell.im;
            }
        }
    }
    sum_over_block(sums, a.sums + 4 * Index(blockIdx.x));
}

// The grid is (ring, this rank's k₃). Ring r holds r² − r < k₁² + k₂² ≤ r² + r, or just 0.
KERNEL(sum_by_ring, SumArguments, PLAIN_THREADS, 1) {
    const int ring = blockIdx.x, inside = ring == 0 ? -1 : ring * ring - ring;
    const int lane = blockIdx.y % LANES, tile = blockIdx.y / LANES;
    double sum = 0;
    for (unsigned index = threadIdx.x; index < a.column_count; index += PLAIN_THREADS) {
        const Column column = a.columns[index];
        if (column.k3 / (P2 * LANES) != tile) continue;
        const int across = column.k2 * column.k2;
        const int last = min(root(ring * ring + ring - across), column.reach);
        for (int k1 = root(inside - across) + 1; k1 <= last; k1++) {
            sum += share(a, 0, column, k1, lane).re;
            if (k1 > 0) sum += share(a, 0, column, -k1, lane).re;
        }
    }
    sum_over_block<1>({{sum}}, a.sums + Index(blockIdx.y) * gridDim.x + ring);
}

// Moves modes between three arrays of cells and the host's layout. A block takes one line.
KERNEL(copy_modes, CopyArguments, PLAIN_THREADS, 1) {
    const Stretch line = a.stretches[blockIdx.x];
    for (unsigned index = threadIdx.x; index < 3 * line.count; index += PLAIN_THREADS) {
        Cell &cell = a.cells[index % 3 * a.state_cells + line.cell + index / 3 * LANES];
        double *value = a.modes + 2 * (3 * Index(line.start) + index);
        if (a.to_host) value[0] = cell.re, value[1] = cell.im;
        else cell = {Real(value[0]), Real(value[1])};
    }
}
