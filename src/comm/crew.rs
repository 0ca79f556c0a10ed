//! Who works and who stands by, before and after deaths.

use super::{Comm, MpiResult, ulfm};

/// All living ranks. A worker holds a post, which is its rank among the workers; a spare has none.
pub struct Crew {
    everyone: Comm,
    /// The workers on a worker; the spares on a spare.
    team: Comm,
    post: Option<usize>,
    /// The rank in `everyone` of the holder of each post.
    holders: Vec<usize>,
}

impl Crew {
    /// The last `spares` ranks of `everyone` stand by.
    pub fn muster(everyone: Comm, spares: usize) -> MpiResult<Self> {
        let holders: Vec<usize> = (0..everyone.size() - spares).collect();
        let post = Some(everyone.rank()).filter(|&rank| rank < holders.len());
        let team = everyone.split(usize::from(post.is_none()), everyone.rank())?;
        Ok(Self { everyone, team, post, holders })
    }

    /// Whether the job was launched so that it outlives a rank.
    pub fn can_repair() -> bool {
        ulfm::available()
    }

    pub fn everyone(&self) -> &Comm {
        &self.everyone
    }

    /// The workers' communicator, unless this rank is a spare.
    pub fn workers(&self) -> Option<&Comm> {
        self.post.map(|_| &self.team)
    }

    /// The rank in [`Self::everyone`] of the first worker.
    pub fn leader(&self) -> usize {
        self.holders[0]
    }

    /// Whether every living rank is `done`. Each calls this when its work has ended, well or not.
    pub fn all_done(&self, done: bool) -> bool {
        self.everyone.unanimous(done)
    }

    /// Drops the dead, and gives their posts to spares. Posts that stay empty are closed, and the
    /// rest renumbered. Returns the posts whose holders died, as they were numbered before.
    pub fn repair(&mut self) -> MpiResult<Vec<usize>> {
        loop {
            let alive = self.everyone.shrink()?;
            let regrouped = self.regroup(&alive);
            let agreed = alive.unanimous(regrouped.is_ok());
            self.everyone = alive;
            // Otherwise another rank died meanwhile, and the survivors start again.
            if let (true, Ok((team, holders, lost))) = (agreed, regrouped) {
                self.post = holders.iter().position(|&rank| rank == self.everyone.rank());
                (self.team, self.holders) = (team, holders);
                return Ok(lost);
            }
        }
    }

    fn regroup(&self, alive: &Comm) -> MpiResult<(Comm, Vec<usize>, Vec<usize>)> {
        let posts = alive.all_gather(self.post.unwrap_or(usize::MAX))?;
        let mut holders = vec![None; self.holders.len()];
        let mut spares = Vec::new();
        for (rank, &post) in posts.iter().enumerate().rev() {
            match holders.get_mut(post) {
                Some(holder) => *holder = Some(rank),
                None => spares.push(rank),
            }
        }
        let lost = (0..holders.len()).filter(|&post| holders[post].is_none()).collect();
        let holders: Vec<usize> =
            holders.into_iter().filter_map(|holder| holder.or_else(|| spares.pop())).collect();
        let post = holders.iter().position(|&rank| rank == alive.rank());
        let team = alive.split(usize::from(post.is_none()), post.unwrap_or(0))?;
        Ok((team, holders, lost))
    }
}
