from typedflow.aero.steps.transforming import transformed as transformed
