# Deploy with `sayso package`, then `npx osls deploy`.
service: sayso

# Settings come from the shell, then from .env.STAGE or else .env.
useDotenv: true

provider:
  name: aws
  region: ${opt:region, env:AWS_REGION, 'us-east-1'}
  # `sayso package` reads these two.
  runtime: python3.12
  architecture: x86_64
  memorySize: 1024
  logRetentionInDays: 30
  versionFunctions: false
  environment:
    SAYSO_STORE: !Sub dynamodb://${Threads}
    SAYSO_WAKE_ROLE: !GetAtt WakeRole.Arn
    SAYSO_MODEL: ${env:SAYSO_MODEL}
    # The rest are passed on if they are set. Add your own tools' settings here.
    SAYSO_KEYS: ${env:SAYSO_KEYS, null}
    SAYSO_MODEL_HEADERS: ${env:SAYSO_MODEL_HEADERS, null}
    SAYSO_NAME: ${env:SAYSO_NAME, null}
    SAYSO_PUBLIC_URL: ${env:SAYSO_PUBLIC_URL, null}
    SAYSO_CORS_ORIGIN: ${env:SAYSO_CORS_ORIGIN, null}
    SAYSO_LEASE_SECONDS: ${env:SAYSO_LEASE_SECONDS, null}
    SAYSO_RETENTION_DAYS: ${env:SAYSO_RETENTION_DAYS, null}
    SAYSO_TURNS_PER_MINUTE: ${env:SAYSO_TURNS_PER_MINUTE, null}
    SAYSO_TOKENS_PER_DAY: ${env:SAYSO_TOKENS_PER_DAY, null}
    SAYSO_GUEST_TOKENS_PER_DAY: ${env:SAYSO_GUEST_TOKENS_PER_DAY, null}
    SAYSO_JWT_ISSUER: ${env:SAYSO_JWT_ISSUER, null}
    SAYSO_JWT_AUDIENCE: ${env:SAYSO_JWT_AUDIENCE, null}
    SAYSO_JWT_AUTHORIZED_PARTY: ${env:SAYSO_JWT_AUTHORIZED_PARTY, null}
    SAYSO_JWT_JWKS_URL: ${env:SAYSO_JWT_JWKS_URL, null}
    SAYSO_JWT_ROLES: ${env:SAYSO_JWT_ROLES, null}
    SAYSO_JWT_ROLES_CLAIM: ${env:SAYSO_JWT_ROLES_CLAIM, null}
    SAYSO_JWT_TENANT_CLAIM: ${env:SAYSO_JWT_TENANT_CLAIM, null}
    SAYSO_WEBHOOK_URL: ${env:SAYSO_WEBHOOK_URL, null}
    SAYSO_WEBHOOK_SECRET: ${env:SAYSO_WEBHOOK_SECRET, null}
    ANTHROPIC_API_KEY: ${env:ANTHROPIC_API_KEY, null}
    ANTHROPIC_BASE_URL: ${env:ANTHROPIC_BASE_URL, null}
    ANTHROPIC_CUSTOM_HEADERS: ${env:ANTHROPIC_CUSTOM_HEADERS, null}
    OPENAI_API_KEY: ${env:OPENAI_API_KEY, null}
    OPENAI_BASE_URL: ${env:OPENAI_BASE_URL, null}
    OPENAI_CUSTOM_HEADERS: ${env:OPENAI_CUSTOM_HEADERS, null}
    AI_GATEWAY_API_KEY: ${env:AI_GATEWAY_API_KEY, null}
    AI_GATEWAY_BASE_URL: ${env:AI_GATEWAY_BASE_URL, null}
    OTEL_EXPORTER_OTLP_ENDPOINT: ${env:OTEL_EXPORTER_OTLP_ENDPOINT, null}
    OTEL_EXPORTER_OTLP_HEADERS: ${env:OTEL_EXPORTER_OTLP_HEADERS, null}
    OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: ${env:OTEL_EXPORTER_OTLP_TRACES_ENDPOINT, null}
    OTEL_EXPORTER_OTLP_TRACES_HEADERS: ${env:OTEL_EXPORTER_OTLP_TRACES_HEADERS, null}
    OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: ${env:OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT, null}
    OTEL_RESOURCE_ATTRIBUTES: ${env:OTEL_RESOURCE_ATTRIBUTES, null}
    OTEL_SDK_DISABLED: ${env:OTEL_SDK_DISABLED, null}
    OTEL_SERVICE_NAME: ${env:OTEL_SERVICE_NAME, null}
  iam:
    role:
      statements:
        - Effect: Allow
          Action:
            - dynamodb:BatchWriteItem
            - dynamodb:ConditionCheckItem
            - dynamodb:DeleteItem
            - dynamodb:GetItem
            - dynamodb:PutItem
            - dynamodb:Query
          Resource: !GetAtt Threads.Arn
        # The function wakes threads by invoking itself, and finds its own URL for callbacks.
        - Effect: Allow
          Action:
            - lambda:GetFunctionUrlConfig
            - lambda:InvokeFunction
          Resource: ${self:custom.functionArn}
        - Effect: Allow
          Action: scheduler:CreateSchedule
          Resource: !Sub arn:${AWS::Partition}:scheduler:${AWS::Region}:${AWS::AccountId}:schedule/${WakeUps}/*
        - Effect: Allow
          Action: iam:PassRole
          Resource: !GetAtt WakeRole.Arn
          Condition:
            StringEquals:
              iam:PassedToService: scheduler.amazonaws.com
        # The Bedrock models and inference profiles that SAYSO_MODEL names, if any.
        - Effect: Allow
          Action: bedrock:InvokeModelWithResponseStream
          Resource: ${self:custom.bedrockModels}
        - Effect: Allow
          Action: bedrock:InvokeModelWithResponseStream
          Resource: ${self:custom.bedrockProfiles}
        # A profile passes each call to its model in one of several regions.
        - Effect: Allow
          Action: bedrock:InvokeModelWithResponseStream
          Resource: !Sub arn:${AWS::Partition}:bedrock:*::foundation-model/*
          Condition:
            StringLike:
              bedrock:InferenceProfileArn: ${self:custom.bedrockProfiles}
        # Bedrock checks a call against the project too. This alone allows no model.
        - Effect: Allow
          Action: bedrock:InvokeModelWithResponseStream
          Resource: !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:project/default

package:
  # `sayso package` leaves a note of what it built for, so a zip for another target isn't found.
  artifact: ${file(build/lambda-${self:provider.runtime}-${self:provider.architecture}.json):zip, 'build/run sayso package for this runtime and architecture'}

functions:
  agent:
    name: ${self:custom.function}
    handler: api.aws_lambda.handler
    timeout: 300
    url:
      invokeMode: RESPONSE_STREAM
    environment:
      # The managed runtime buffers. This script, from the zip, starts a loop that streams.
      AWS_LAMBDA_EXEC_WRAPPER: /var/task/sayso-stream
    events:
      - schedule: rate(15 minutes)

custom:
  function: ${self:service}-${sls:stage}-agent
  # Spelled out, since the function's roles must exist before it does.
  functionArn: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${self:custom.function}
  # The entries of SAYSO_MODEL, without spaces or "bedrock:". Another vendor's names no resource.
  modelIds: !Split
    - ","
    - !Join ["", !Split ["bedrock:", !Join ["", !Split [" ", "${self:provider.environment.SAYSO_MODEL}"]]]]
  # Each id after its ARN's start. A join takes only plain text, so the account and partition are *.
  model: arn:*:bedrock:${self:provider.region}::foundation-model/
  profile: arn:*:bedrock:${self:provider.region}:*:inference-profile/
  bedrockModels: !Split
    - ","
    - !Join ["", ["${self:custom.model}", !Join [",${self:custom.model}", "${self:custom.modelIds}"]]]
  bedrockProfiles: !Split
    - ","
    - !Join ["", ["${self:custom.profile}", !Join [",${self:custom.profile}", "${self:custom.modelIds}"]]]

resources:
  Resources:
    Threads:
      Type: AWS::DynamoDB::Table
      DeletionPolicy: Retain
      UpdateReplacePolicy: Retain
      Properties:
        BillingMode: PAY_PER_REQUEST
        PointInTimeRecoverySpecification:
          PointInTimeRecoveryEnabled: true
        AttributeDefinitions:
          - { AttributeName: pk, AttributeType: S }
          - { AttributeName: sk, AttributeType: S }
        KeySchema:
          - { AttributeName: pk, KeyType: HASH }
          - { AttributeName: sk, KeyType: RANGE }
    # Holds the schedules that wake threads. Sayso finds it by the function's name.
    WakeUps:
      Type: AWS::Scheduler::ScheduleGroup
      Properties:
        Name: ${self:custom.function}
    WakeRole:
      Type: AWS::IAM::Role
      Properties:
        AssumeRolePolicyDocument:
          Version: "2012-10-17"
          Statement:
            - Effect: Allow
              Action: sts:AssumeRole
              Principal:
                Service: scheduler.amazonaws.com
              Condition:
                StringEquals:
                  aws:SourceAccount: !Ref AWS::AccountId
                  aws:SourceArn: !GetAtt WakeUps.Arn
        Policies:
          - PolicyName: wake
            PolicyDocument:
              Version: "2012-10-17"
              Statement:
                - Effect: Allow
                  Action: lambda:InvokeFunction
                  Resource: ${self:custom.functionArn}
  Outputs:
    Table:
      Value: !Ref Threads
    WakeRole:
      Value: !GetAtt WakeRole.Arn
