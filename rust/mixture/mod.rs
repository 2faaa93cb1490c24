//! The mixture analysis: a triplet's likelihood and posterior under a learned prior.
//!
//! Equations are those of `docs/mixture.md`. Everything here is on the scale of z-scores, where
//! the errors' covariance is their correlation. Each lane holds a component, or else a draw.

pub mod effects;
pub mod events;
pub mod evidence;
pub mod gaussians;
pub mod learning;
mod mean_field;
mod posterior;
pub mod singles;
pub mod slabs;
pub mod subsets;
pub mod tally;
pub mod triplet;
mod wide;

/// No effect at all, and three families of components (M2).
pub struct Prior {
    pub null_weight: f64,
    pub gaussians: gaussians::Gaussians,
    pub singles: singles::Singles,
    pub subsets: subsets::Subsets,
}
