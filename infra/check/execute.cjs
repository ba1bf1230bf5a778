// Runs one execution in aws-local-stepfunctions for internal/testbed/e2e/machines_test.go.
// Reads {Machines, Start, Input, LambdaURL} from stdin and prints {Output} or {Error, Cause}.
// The interpreter knows no service integration, so the two that the machines use are here.
const { randomUUID } = require("node:crypto");
const { readFileSync } = require("node:fs");
const { StateMachine } = require("aws-local-stepfunctions");

const { Machines, Start, Input, LambdaURL } = JSON.parse(readFileSync(0, "utf8"));

const failure = (name, message) => Object.assign(new Error(message), { name });

const integrations = {
  async "arn:aws:states:::lambda:invoke"({ FunctionName, Payload }) {
    const response = await fetch(`${LambdaURL}/${FunctionName}`, { method: "POST", body: JSON.stringify(Payload) });
    const body = await response.json();
    if (!response.ok) throw failure(body.errorType, body.errorMessage);
    return { StatusCode: 200, Payload: body };
  },

  async "arn:aws:states:::states:startExecution.sync:2"({ StateMachineArn, Name, Input }) {
    const outcome = await execute(StateMachineArn, Name, Input);
    if (outcome.Error) throw failure("States.TaskFailed", JSON.stringify({ ...outcome, Input }));
    return { ...outcome, Input };
  },
};

function* tasks({ States }) {
  for (const [name, state] of Object.entries(States)) {
    if (state.Type === "Task") yield [name, state];
    if (state.Type === "Map") yield* tasks(state.ItemProcessor);
  }
}

async function execute(arn, name, input) {
  const overrides = { taskResourceLocalHandlers: {}, retryIntervalOverrides: {} };
  for (const [task, { Resource }] of tasks(Machines[arn])) {
    if (!integrations[Resource]) throw new Error(`${task}: no stand-in for ${Resource}`);
    overrides.taskResourceLocalHandlers[task] = integrations[Resource];
    overrides.retryIntervalOverrides[task] = 1; // milliseconds
  }
  const context = { Execution: { Name: name, Id: `${arn}:${name}` }, State: { EnteredTime: new Date().toISOString() } };
  const execution = new StateMachine(Machines[arn]).run(input, { overrides, context });
  try {
    return { Output: await execution.result };
  } catch (error) {
    return { Error: error.cause.name, Cause: error.cause.message };
  }
}

execute(Start, randomUUID(), Input).then((outcome) => console.log(JSON.stringify(outcome)));
