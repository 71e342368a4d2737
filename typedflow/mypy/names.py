"""The full names of what the plugin recognizes. It may not import them; a test holds them to the core."""

STAGE = "typedflow.core.stage.Stage"
PIPELINE = "typedflow.core.kinds.Pipeline"
PROCESSOR = "typedflow.core.kinds.Processor"
COLLATOR = "typedflow.core.kinds.Collator"
FORK = "typedflow.core.kinds.Fork"
PATCH = "typedflow.core.records.Patch"
SELECT = "typedflow.core.selection.Select"
KEY_STAGE = "typedflow.core.records.KeyStage"
KEY_COLLATOR = "typedflow.core.records.KeyCollator"
SAMPLE_PROCESSOR = "typedflow.core.adapters.SampleProcessor"
BATCH_PROCESSOR = "typedflow.core.adapters.BatchProcessor"
COMPOSITE = "typedflow.core.chain.Composite"
MULTI_STAGE = "typedflow.core.multistage.MultiStagePipeline"
NOETHER_MULTI_STAGE = "typedflow.compat.noether_pipeline.MultiStagePipeline"
DAG = "typedflow.core.dag.DAGPipeline"
PARTITION = "typedflow.core.partition.RandomPartition"
INPUT = "typedflow.core.dag.Input"
OUTPUT = "typedflow.core.dag.Output"
PORT = "typedflow.core.stage.PipelineKey"
SOURCE = "typedflow.core.chain.source"
STAGE_DECORATOR = "typedflow.core.adapters.stage"
COMPUTED = "typedflow.core.records.computed"
WHEN = "typedflow.core.conditional.When"
TO_DEVICE = "typedflow.core.devices.to_device"
LOADER = "typedflow.loader.loader.Loader"
AERO = "typedflow.aero.pipeline.AeroMultistagePipeline"
AERO_CONFIG = "typedflow.aero.config.pipeline.AeroConfig"
OPEN_DATASET = "typedflow.data.dataset.open_dataset"
PREDICT = "typedflow.surrogate.prediction.predicting.predict"
ROLLOUT = "typedflow.aero.rolling.rollouts.rollout"
EVALUATE = "typedflow.aero.evaluation.evaluating.evaluate"
MODULE = "torch.nn.modules.module.Module"
DATA_LOADER = "torch.utils.data.dataloader.DataLoader"
# One alias under two names, since a module may have imported only jaxtyping, or only typedflow.
COPIED = "typedflow.schema.nodes.Copied"
COPIED_BY_JAXTYPING = "jaxtyping._indirection.Copied"
INFERRED = "typedflow.schema.nodes.InferredRecord"
RESAMPLES = "typedflow.schema.effects.base.Resamples"
ON_TENSORS = "typedflow.schema.effects.base.OnTensors"
CONST = "typedflow.schema.effects.base.Const"
DEFAULT = "typedflow.schema.effects.base.Default"

MULTI_STAGES = (MULTI_STAGE, NOETHER_MULTI_STAGE)
# The classes that a pipeline is declared as. Their type arguments are all that is known of it.
KINDS = frozenset({STAGE, PIPELINE, PROCESSOR, PATCH, SELECT, COLLATOR, FORK, *MULTI_STAGES, DAG})
# Most of mypy's questions are about these, which hold no stage and no mark.
LIBRARIES = ("builtins.", "typing.", "typing_extensions.", "torch.", "numpy.")
# What the plugin puts into types, whether or not the program mentions it.
LOOKED_UP = (PIPELINE, PROCESSOR, PATCH, FORK, COPIED, INFERRED)
