//! Time, the choice of step, and the moments that steps must land on.

use serde::{Deserialize, Serialize};

use crate::invalid::{Invalid, not_negative, positive, require};

/// Times closer than this, relative to their size, are the same moment.
const SAME: f64 = 2e-12;

/// The `[time]` section.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Time {
    pub end: f64,
    /// Without it, the step follows `cfl`.
    pub dt: Option<f64>,
    /// dt·max(|v₁| + |v₂| + |v₃|)/Δx.
    #[serde(default = "default_cfl")]
    pub cfl: f64,
    /// An adaptive step below this stops the run.
    #[serde(default = "default_min_dt")]
    pub min_dt: f64,
}

fn default_cfl() -> f64 {
    0.8
}

fn default_min_dt() -> f64 {
    1e-7
}

impl Time {
    pub fn validate(&self) -> Result<(), Invalid> {
        not_negative("time.end", self.end)?;
        positive("time.cfl", self.cfl)?;
        require!(
            self.cfl <= 3.0,
            "time.cfl",
            "= {} is unstable; any flow is stable at 1.35",
            self.cfl
        );
        positive("time.min_dt", self.min_dt)?;
        self.dt.map_or(Ok(()), |dt| self.validate_interval("time.dt", dt))
    }

    /// Refuses an interval so short that its multiples could not be told apart.
    pub fn validate_interval(&self, key: &str, interval: f64) -> Result<(), Invalid> {
        positive(key, interval)?;
        require!(
            self.end <= 1e10 * interval,
            key,
            "= {interval:e} fits into time.end = {} more than 1e10 times, which is the limit",
            self.end
        );
        Ok(())
    }
}

/// Drops the rounding error of a multiple, so that 3 × 0.1 is 0.3.
pub fn tidy(time: f64) -> f64 {
    format!("{time:.12e}").parse().unwrap_or(time)
}

/// The moments start, start + every, start + 2·every, …, counted in integers so that they never drift.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub start: f64,
    pub every: f64,
}

impl Schedule {
    pub fn every(every: f64) -> Self {
        Self { start: 0.0, every }
    }

    /// How many of its moments there are up to and including `time`.
    pub fn count_until(&self, time: f64) -> u64 {
        (((time * (1.0 + SAME) - self.start) / self.every).floor() + 1.0).max(0.0) as u64
    }

    pub fn moment(&self, index: u64) -> f64 {
        tidy(self.start + index as f64 * self.every)
    }

    pub fn next_after(&self, time: f64) -> f64 {
        self.moment(self.count_until(time))
    }

    /// Which of its moments `time` is, if any.
    pub fn index_at(&self, time: f64) -> Option<u64> {
        let index = self.count_until(time).checked_sub(1)?;
        (time * (1.0 - SAME) <= self.start + index as f64 * self.every).then_some(index)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Clock {
    pub step: u64,
    pub time: f64,
    /// The length of the step that led here.
    pub dt: f64,
}

impl Clock {
    pub fn has_reached(&self, time: f64) -> bool {
        self.time * (1.0 + SAME) >= time
    }

    /// The clock one step later. The way to `target` is cut into equal steps of at most `longest`.
    pub fn toward(&self, target: f64, longest: f64) -> Self {
        let (left, slack) = (target - self.time, SAME * target);
        let steps = ((left - slack) / longest).ceil().max(1.0);
        // A step that divides the way is kept to the bit, whatever rounding did to the times.
        let dt = if (left - steps * longest).abs() <= slack { longest } else { left / steps };
        Self { step: self.step + 1, time: target - (steps - 1.0) * dt, dt }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(100))]

        #[test]
        fn steps_land_once_on_every_moment(every in 0.01..3.0, start in 0.0..500.0, dt in 0.01..1.0) {
            let schedule = Schedule { start, every };
            let mut clock = Clock { time: (start - 0.7f64).max(0.0), ..Clock::default() };
            let mut met = Vec::new();
            while met.len() < 20 {
                clock = clock.toward(schedule.next_after(clock.time), dt);
                prop_assert!(clock.dt <= dt * (1.0 + 1e-9) && clock.dt > 0.0);
                met.extend(schedule.index_at(clock.time));
            }
            prop_assert!(met.into_iter().eq(0..20));
        }
    }

    #[test]
    fn a_step_that_divides_the_interval_never_changes() {
        let (schedule, mut clock) = (Schedule::every(0.1), Clock::default());
        while !clock.has_reached(876.0) {
            clock = clock.toward(schedule.next_after(clock.time), 0.002);
            assert_eq!(clock.dt, 0.002);
        }
        assert_eq!((clock.step, clock.time), (438_000, 876.0));
    }
}
