//! Which rank keeps a copy of which.

/// For each rank, the rank that keeps its copy. Every rank keeps exactly one.
///
/// With the ranks lined up node by node, the partner is as many places on as the largest node has
/// ranks. So it is on another node, unless one node has more than half of the ranks; then it is
/// half the line on, which serves as many ranks as can be served.
pub fn keepers(nodes: &[u64]) -> Vec<usize> {
    let mut line: Vec<usize> = (0..nodes.len()).collect();
    line.sort_by_key(|&rank| nodes[rank]);
    let largest = line.chunk_by(|&a, &b| nodes[a] == nodes[b]).map(<[_]>::len).max();
    let offset = largest.unwrap_or(0).min(nodes.len() / 2);
    let mut keepers = line.clone();
    for (place, &rank) in line.iter().enumerate() {
        keepers[rank] = line[(place + offset) % line.len()];
    }
    keepers
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn partners_sit_on_other_nodes(nodes in prop::collection::vec(0..4u64, 2..20)) {
            let keepers = keepers(&nodes);
            let mut sorted = keepers.clone();
            sorted.sort_unstable();
            prop_assert!(sorted.into_iter().eq(0..nodes.len()));
            let largest = (0..4).map(|node| nodes.iter().filter(|&&n| n == node).count()).max();
            for (rank, &keeper) in keepers.iter().enumerate() {
                prop_assert_ne!(rank, keeper);
                prop_assert!(nodes[rank] != nodes[keeper] || 2 * largest.unwrap() > nodes.len());
            }
        }
    }
}
