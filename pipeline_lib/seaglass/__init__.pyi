from .attribution.explain import explain as explain
from .attribution.explanation import Explanation as Explanation
from .attribution.importance import instance_importance as instance_importance
from .attribution.table.result import TableExplanation as TableExplanation
from .candles.bars import read_bars as read_bars
from .errors import InputError as InputError
from .evaluation.result import Evaluation as Evaluation
from .io.files import read_table as read_table
from .models.inputs import Inputs as Inputs
from .models.model import Model as Model
from .models.own import OwnModel as OwnModel
from .models.train import train as train
from .privacy.dp_sgd.arrays import train_dp_sgd as train_dp_sgd
from .privacy.pate.arrays import train_pate as train_pate
from .tensor.estimators import TensorClassifier as TensorClassifier
from .tensor.estimators import TensorRegressor as TensorRegressor
from .tensor.estimators import TensorRegressorCV as TensorRegressorCV
from .tensor.forecasting.model import TensorModel as TensorModel

__version__: str
