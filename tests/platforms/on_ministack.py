"""The stack in serverless.yml, deployed to ministack, which runs the zip as a real process."""

import json
import signal
import sys
from contextlib import ExitStack

import boto3

from tests.platforms import building
from tests.support.daemons import free_port, start
from tests.support.stores import ministack_env

NAME = "sayso-dev-agent"
# Left alone, it looks for due schedules every ten seconds, and runs functions on its own Python.
MAIN = """
import runpy, sys
from ministack.services import scheduler
scheduler._SCHEDULE_TICK_INTERVAL, sys.executable = 0.1, sys.argv.pop()
runpy.run_module("ministack", run_name="__main__")
"""


class OnMinistack(ExitStack):
    """`settings` are the deploy's. `env` reaches the function without serverless.yml's help."""

    def __init__(self, project, python, settings, env):
        super().__init__()
        self._project, self._python, self._settings, self._env = project, python, settings, env

    def __enter__(self):
        port = free_port()
        self.endpoint = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}"}
        env = ministack_env(port) | self.endpoint | {"_HANDLER": "api.aws_lambda.handler"}
        command = [sys.executable, "-c", MAIN, self._python]
        self.functions, self.scheduler = self._client("lambda"), self._client("scheduler")
        with ExitStack() as stack:
            start(stack, command, port, env | self._env, stop=signal.SIGTERM)
            self._deploy()
            self.push(stack.pop_all())
        return self

    def _client(self, service):
        return boto3.client(service, endpoint_url=self.endpoint["AWS_ENDPOINT_URL"])

    def _deploy(self):
        """As `osls deploy` does, but for a validation that this ministack lacks."""
        building.osls("package", cwd=self._project, env=self._settings)
        template = json.loads((self._project / building.TEMPLATE).read_text())
        code = template["Resources"]["AgentLambdaFunction"]["Properties"]["Code"]
        code["S3Bucket"], s3 = "code", self._client("s3")
        s3.create_bucket(Bucket="code")
        zipped = (self._project / "build/lambda.zip").read_bytes()
        s3.put_object(Bucket="code", Key=code["S3Key"], Body=zipped)
        stacks = self._client("cloudformation")
        stacks.create_stack(StackName="sayso-dev", TemplateBody=json.dumps(template))
        often = {"Delay": 0.1, "MaxAttempts": 600}
        stacks.get_waiter("stack_create_complete").wait(StackName="sayso-dev", WaiterConfig=often)

    @property
    def settings(self):
        function = self.functions.get_function_configuration(FunctionName=NAME)
        return function["Environment"]["Variables"]

    @property
    def log(self):
        events = self._client("logs").filter_log_events(logGroupName=f"/aws/lambda/{NAME}")
        return "\n".join(event["message"] for event in events["events"])

    def schedules(self):
        listed = self.scheduler.list_schedules(GroupName=NAME)["Schedules"]
        whole = (self.scheduler.get_schedule(Name=each["Name"], GroupName=NAME) for each in listed)
        return [each | {"ResponseMetadata": None} for each in whole]

    def invoke(self, event):
        return self.functions.invoke(FunctionName=NAME, Payload=json.dumps(event))["Payload"].read()
