"""The names of Magenta's module `dag_pipeline`."""

from typedflow import BadInputOrOutputException as BadInputOrOutputException
from typedflow import BadTopologyException as BadTopologyException
from typedflow import DAGPipeline as DAGPipeline
from typedflow import DuplicateNameException as DuplicateNameException
from typedflow import Input as Input
from typedflow import InvalidDAGException as InvalidDAGException
from typedflow import InvalidDictionaryOutput as InvalidDictionaryOutput
from typedflow import InvalidStatisticsException as InvalidStatisticsException
from typedflow import InvalidTransformOutputException as InvalidTransformOutputException
from typedflow import NotConnectedException as NotConnectedException
from typedflow import Output as Output
from typedflow import TypeMismatchException as TypeMismatchException

DagInput = Input
DagOutput = Output

BadInputOrOutputError = BadInputOrOutputException
BadTopologyError = BadTopologyException
DuplicateNameError = DuplicateNameException
InvalidDAGError = InvalidDAGException
InvalidDictionaryOutputError = InvalidDictionaryOutput
InvalidStatisticsError = InvalidStatisticsException
InvalidTransformOutputError = InvalidTransformOutputException
NotConnectedError = NotConnectedException
TypeMismatchError = TypeMismatchException
