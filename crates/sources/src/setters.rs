//! The setters that several sources' builders share. They are macros so that each builder has them as
//! its own methods, with no trait for users to import.

/// For any builder. It must have `credentials: CredentialSettings`.
macro_rules! impl_secrets {
    ($source:ident) => {
        impl $source {
            /// Declares a credential that stands in a URL's path or in a command's arguments, where
            /// it may not look like one.
            pub fn secret(mut self, secret: impl Into<String>) -> Self {
                self.credentials.secrets.push(secret.into());
                self
            }

            /// Gives a caller its own credential. `name` is an API key's name, or `ISSUER#SUBJECT`.
            ///
            /// Once any caller has one, every caller who has none is refused.
            pub fn caller(
                self,
                name: impl Into<String>,
                credential: crate::CallerCredential,
            ) -> Self {
                self.callers([(name, credential)])
            }

            /// Does what [`caller`](Self::caller) does for each of `callers`. With none, nobody may call.
            pub fn callers(
                mut self,
                callers: impl IntoIterator<Item = (impl Into<String>, crate::CallerCredential)>,
            ) -> Self {
                let callers =
                    callers.into_iter().map(|(name, credential)| (name.into(), credential));
                self.credentials.callers.get_or_insert_default().extend(callers);
                self
            }
        }

        /// It shows no setting, since most of them may hold a secret.
        impl std::fmt::Debug for $source {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($source)).finish_non_exhaustive()
            }
        }
    };
}

/// For any builder. It must have `limits: CallLimits`.
macro_rules! impl_call_limits {
    ($source:ident) => {
        impl $source {
            /// Sets how many calls are made at once. Others wait in a queue that is fair between
            /// callers. By default it is 256.
            pub fn max_calls(mut self, max_calls: usize) -> Self {
                self.limits.max_calls = Some(max_calls);
                self
            }

            /// Sets how long the source may be silent in a call, and how long a call may be queued.
            /// By default a read-only call ends after two minutes of silence.
            pub fn timeout(mut self, timeout: std::time::Duration) -> Self {
                self.limits.timeout = Some(timeout);
                self
            }
        }
    };
}

/// For a builder that also has `ca_cert: Option<PathBuf>`.
#[cfg(any(feature = "mcp", feature = "openapi", feature = "upstream"))]
macro_rules! impl_http_setters {
    ($source:ident) => {
        impl $source {
            /// Sends this header with each call. It counts as a credential.
            pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
                self.credentials.headers.push((name.into(), value.into()));
                self
            }

            /// Sends a header whose value is worked out from `caller` and `actors`, for an API that
            /// lets a service act as its users. A caller for whom it has no value is refused.
            pub fn caller_header(
                mut self,
                name: impl Into<String>,
                value: duta_trust::CallExpression,
            ) -> Self {
                self.credentials.caller_headers.push((name.into(), value));
                self
            }

            /// Gets OAuth tokens for the calls.
            pub fn oauth(mut self, oauth: crate::SourceOAuth) -> Self {
                self.credentials.oauth = Some(oauth);
                self
            }

            /// Signs in by WIMSE, with the workload identity token in the file `token`, and its
            /// private key in the file `key`. Both are read again when they change.
            pub fn workload_identity(
                mut self,
                token: impl Into<std::path::PathBuf>,
                key: impl Into<std::path::PathBuf>,
                proof: duta_trust::wimse::WorkloadProof,
            ) -> Self {
                self.credentials.workload = Some(([token.into(), key.into()], proof));
                self
            }

            /// Also trusts the CAs in this PEM file.
            pub fn ca_cert(mut self, file: impl Into<std::path::PathBuf>) -> Self {
                self.ca_cert = Some(file.into());
                self
            }
        }
    };
}

/// For a builder that has `filter: SkillFilter`.
#[cfg(any(feature = "mcp", feature = "openapi"))]
macro_rules! impl_filter_setters {
    ($source:ident) => {
        impl $source {
            /// Publishes only the skills that one of these ids or selectors matches, such as
            /// `tag:issue` or `path:/repos/** method:GET`. It publishes no skill with effects by itself.
            pub fn include(mut self, entries: impl IntoIterator<Item = impl Into<String>>) -> Self {
                let entries = entries.into_iter().map(Into::into);
                self.filter.include.get_or_insert_default().extend(entries);
                self
            }

            /// Never publishes a skill that one of these ids or selectors matches.
            pub fn exclude(mut self, entries: impl IntoIterator<Item = impl Into<String>>) -> Self {
                self.filter.exclude.extend(entries.into_iter().map(Into::into));
                self
            }
        }
    };
}

/// For a builder that has `command: CommandLine`.
#[cfg(feature = "exec")]
macro_rules! impl_command_setters {
    ($source:ident) => {
        impl $source {
            /// Adds a variable to the command's environment. It counts as a credential.
            ///
            /// Of Duta's own environment, a command gets only `PATH`, `HOME` and `LANG`.
            pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
                self.command.environment.insert(name.into(), value.into());
                self
            }

            /// Runs the command in `directory`, and not in the working directory.
            pub fn current_dir(mut self, directory: impl Into<std::path::PathBuf>) -> Self {
                self.command.directory = directory.into();
                self
            }
        }
    };
}
