"""cdk-kubectl-handler MODULE RESULT: serve the event on standard input as Lambda would, and write the result to a file."""

import json
import sys
from pathlib import Path

module, result_path = sys.argv[1:]
sys.path.insert(0, str(Path(__file__).parent / module))

from index import handler

event = json.load(sys.stdin)
try:
    result = handler(event, None)
except Exception as error:
    result = {"errorType": type(error).__name__, "errorMessage": str(error)}
Path(result_path).write_text(json.dumps(result))
