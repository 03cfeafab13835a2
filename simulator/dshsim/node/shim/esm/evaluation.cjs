// Evaluates a linked graph of module records in the order of ECMA-262, "Cyclic Module Records". The function names are
// those of its abstract operations.

let asyncEvaluationCount = 0;

class Evaluation {
  status = 'evaluating';
  /** `{ error }` if the module or a dependency threw. */
  failure;
  cycleRoot = this;
  /** The position among the modules that wait for top-level await, or 0 if this one does not wait. */
  asyncOrder = 0;
  pendingDependencyCount = 0;
  asyncParents = [];
  /** The promise of the `import()` calls that wait for this module, with its resolvers. */
  completion;

  constructor(record, stackIndex) {
    this.record = record;
    this.ancestorIndex = stackIndex;
  }
}

function innerModuleEvaluation(record, stack) {
  if (record.evaluation?.failure) throw record.evaluation.failure.error;
  if (record.evaluation) return;
  const stackIndex = stack.length;
  const evaluation = (record.evaluation = new Evaluation(record, stackIndex));
  stack.push(evaluation);
  for (const dependency of record.dependencies) {
    innerModuleEvaluation(dependency, stack);
    let required = dependency.evaluation;
    if (required.status === 'evaluating')
      evaluation.ancestorIndex = Math.min(evaluation.ancestorIndex, required.ancestorIndex);
    else if ((required = required.cycleRoot).failure) throw required.failure.error;
    if (required.asyncOrder > 0) {
      evaluation.pendingDependencyCount++;
      required.asyncParents.push(evaluation);
    }
  }
  if (evaluation.pendingDependencyCount > 0 || record.isAsync) {
    evaluation.asyncOrder = ++asyncEvaluationCount;
    if (evaluation.pendingDependencyCount === 0) executeAsyncModule(evaluation);
  } else record.execute();
  if (evaluation.ancestorIndex < stackIndex) return;
  for (const member of stack.splice(stackIndex)) {
    member.status = member.asyncOrder > 0 ? 'evaluating-async' : 'evaluated';
    member.cycleRoot = evaluation;
  }
}

function executeAsyncModule(evaluation) {
  evaluation.record.execute().then(
    () => asyncModuleExecutionFulfilled(evaluation),
    (error) => asyncModuleExecutionRejected(evaluation, error),
  );
}

function markFulfilled(evaluation) {
  Object.assign(evaluation, { status: 'evaluated', asyncOrder: 0 });
  evaluation.record.hasExecuted = true;
  evaluation.completion?.resolve();
}

function gatherAvailableAncestors({ asyncParents }) {
  return asyncParents
    .filter((parent) => !parent.cycleRoot.failure && --parent.pendingDependencyCount === 0)
    .flatMap((parent) => (parent.record.isAsync ? [parent] : [parent, ...gatherAvailableAncestors(parent)]));
}

function asyncModuleExecutionFulfilled(evaluation) {
  if (evaluation.failure) return;
  markFulfilled(evaluation);
  for (const ancestor of gatherAvailableAncestors(evaluation).sort((a, b) => a.asyncOrder - b.asyncOrder)) {
    if (ancestor.failure) continue;
    try {
      if (ancestor.record.isAsync) executeAsyncModule(ancestor);
      else {
        ancestor.record.execute();
        markFulfilled(ancestor);
      }
    } catch (error) {
      asyncModuleExecutionRejected(ancestor, error);
    }
  }
}

function asyncModuleExecutionRejected(evaluation, error) {
  if (evaluation.status === 'evaluated') return;
  Object.assign(evaluation, { status: 'evaluated', asyncOrder: 0, failure: { error } });
  evaluation.completion?.reject(error);
  for (const parent of evaluation.asyncParents) asyncModuleExecutionRejected(parent, error);
}

/** Evaluates `record` and its dependencies. Returns a promise only if one of them is waiting for top-level await. */
exports.evaluateRecord = (record) => {
  const stack = [];
  try {
    innerModuleEvaluation(record, stack);
  } catch (error) {
    for (const evaluation of stack) Object.assign(evaluation, { status: 'evaluated', failure: { error } });
    throw error;
  }
  const { cycleRoot } = record.evaluation;
  if (cycleRoot.failure) throw cycleRoot.failure.error;
  if (cycleRoot.status === 'evaluating-async') return (cycleRoot.completion ??= Promise.withResolvers()).promise;
};
