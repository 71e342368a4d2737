"""What a config asks for: its point sets, its plan, and the stages that make and scale values."""

from collections.abc import Iterator

from typedflow.aero.config import AeroConfig
from typedflow.aero.scaling import (
    SURFACE_SDF,
    delta_normalizer,
    has_deltas,
    made_surface_sdf,
    moment_normalizer,
    position_normalizer,
)
from typedflow.specs.fields import scalable_keys
from typedflow.stages import DefaultTensor
from typedflow.surrogate.plan import AnyProcessor, BatchPlan
from typedflow.surrogate.point_sets import Cloud, PointSet, SetRole, batch_idx_key
from typedflow.surrogate.step_keys import StepKeys

_ROLES: tuple[SetRole, ...] = ("input", "query", "anchor")
SUPERNODE_INPUTS = Cloud("surface_position_batch_idx", "surface_position_supernode_idx", 0)


def plan_for(config: AeroConfig, extended: bool) -> BatchPlan:
    """`extended` says that a subclass may add stages."""
    steps = config._steps()
    sets = tuple(_point_sets(config, steps.keys))
    return BatchPlan(steps, sets, config.when_short, config.draw_blocks, extended=extended, time=config.time)


def _point_sets(config: AeroConfig, keys: StepKeys) -> Iterator[PointSet]:
    specs, weights = config.data_specs, config.sampling_weights
    inputs = SUPERNODE_INPUTS._replace(supernodes=config.num_supernodes)
    for domain, spec in specs.domains.items():
        features = tuple(specs.features(domain)) if config.use_physics_features else ()
        integers = tuple(key for key in features if keys.fields[key].dtype == "int64")
        outputs = tuple(specs.outputs(domain))
        # What the transforms add on a domain comes at the rows of its targets.
        auxiliary = (*spec.auxiliary_dims, *(keys.added_on(domain) if outputs or spec.auxiliary_dims else ()))
        carrier = config._carrier(domain)
        edges = config.graph.edges if config.graph and config.graph.domain == domain else None
        cloud = inputs if domain == "surface" and inputs.supernodes else None
        if edges:
            cloud = (cloud or SUPERNODE_INPUTS)._replace(batch_idx_key=batch_idx_key(domain))
        counts = dict(zip(_ROLES, config.counts(domain), strict=True))
        for role, count in counts.items():
            if count:
                yield PointSet(
                    domain,
                    role,
                    count,
                    tuple(key for key in features if key not in integers),
                    *((outputs, auxiliary) if role == carrier else ((), ())),
                    weights=weights.get(domain),
                    cloud=cloud if role == "input" else None,
                    at_inputs=role == "query" and not config.sample_query_points,
                    edges=edges,
                    integers=integers,
                    histories=outputs if config.time and counts[carrier] else (),
                    history_role=None if role == carrier else role,
                )
    if config.num_geometry_points:
        cloud = Cloud("geometry_batch_idx", "geometry_supernode_idx", config.num_geometry_supernodes)
        yield PointSet(
            "surface", "geometry", config.num_geometry_points, weights=weights.get("surface"), cloud=cloud
        )


def defaults(config: AeroConfig, plan: BatchPlan) -> Iterator[AnyProcessor]:
    """The stage that fills in `surface_sdf`, if the pipeline needs that key and no step fills it."""
    sdf = plan.fields.get(SURFACE_SDF)
    if sdf and SURFACE_SDF in plan.steps.given and SURFACE_SDF not in plan.steps.keys.filled:
        position, value = f"{sdf.domain}_position", made_surface_sdf(config)
        yield DefaultTensor(SURFACE_SDF, sdf.width, matching_item_key=position, default_value=value)


def normalizers(config: AeroConfig, plan: BatchPlan) -> Iterator[AnyProcessor]:
    if not config.normalize:
        return
    if keys := [
        each.position_key for each in plan.sets if f"{each.domain}_position" not in config.unnormalized
    ]:
        yield position_normalizer(config, keys)
    scalable = scalable_keys(plan.fields)
    scaled = [
        *((name, key, False) for each in plan.sets for name, key in each.feature_keys.items()),
        *((name, key, True) for key, name in plan.histories.items()),
        *((key, key, True) for key in plan.outputs if not has_deltas(config)),
        *((key, key, False) for key in config.data_specs.conditioning_dims if key in scalable),
    ]
    yield from filter(None, (moment_normalizer(config, *each) for each in scaled))
    yield from filter(None, (delta_normalizer(config, key) for key in plan.outputs))
