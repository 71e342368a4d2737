from typedflow.specs.fields import BOOKKEEPING as BOOKKEEPING
from typedflow.specs.fields import sample_record as sample_record
