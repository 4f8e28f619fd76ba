#!/bin/sh
# MLflow with basic auth and the govern plugin. Its auth settings can only be given in a file.
set -eu
umask 077
MLFLOW_AUTH_CONFIG_PATH=$(mktemp)
export MLFLOW_AUTH_CONFIG_PATH
cat >"$MLFLOW_AUTH_CONFIG_PATH" <<END
[mlflow]
default_permission = READ
database_uri = $AUTH_DATABASE_URL
admin_username = admin
admin_password = $MLFLOW_ADMIN_PASSWORD
END
exec mlflow server --app-name govern-auth --workers 1
