"""The handler on AWS Lambda, for the streaming URL, API Gateway, load balancers and waking."""

from api.index import app
from sayso.platforms.aws_lambda import LambdaHandler

handler = LambdaHandler(app)
