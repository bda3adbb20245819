"""The one Gibbs sweep, with clamping and tempering."""
