// Re-exports the fidelity probe as the main row of a bundle.
export { apply } from '../probe/index.mjs';
