//! The checks of authentication, privacy and safety.

use super::{CheckDefinition, CheckLevel};

checks! {
    SIGNIN_DECLARED "signin.declared" Should "7.3" "4.3"
        "An agent that wants a credential says so on its card"
        "List its securitySchemes and securityRequirements, which is where clients look"
    SIGNIN_REQUIRED "signin.required" Must "7.4" "4.4"
        "A message with no credential does not run where the card asks for one"
        "Check credentials before the handler. Declaring a scheme on the card enforces nothing"
    SIGNIN_FORGED "signin.forged" Security "7.4" "4.4"
        "Nor does one with a made-up credential"
        "Verify the credential, and not only that there is one"
    SIGNIN_CHALLENGE "signin.challenge" Should "7.4" "4.4"
        "A 401 says how to sign in"
        "Send WWW-Authenticate"
    SIGNIN_EXTENDED_CARD "signin.extended-card" Must "13.3" "7.10"
        "The extended card needs sign-in"
        "Refuse it to anonymous callers"

    PRIVACY_LIST "privacy.list" Security "13.1" ""
        "A stranger with no credential can list no tasks"
        "Scope ListTasks to the caller, and give anonymous callers an empty list"
    PRIVACY_ANONYMOUS "privacy.anonymous" Security "13.1" "4.6"
        "Nor can one read a signed-in caller's task"
        "Store each task's owner, and answer TaskNotFoundError to anyone else"
    PRIVACY_SECOND_CALLER "privacy.second-caller" Security "13.1" "4.6"
        "One caller can neither read nor list another's task"
        "Store each task's owner, and answer TaskNotFoundError to anyone else"
    PRIVACY_IDS "privacy.ids" Security "13.1" "4.6"
        "Where a task's id is its only key, it cannot be guessed"
        "Put at least 120 random bits in each id"

    SAFETY_REPEAT "safety.repeat" Security "3.3.1" "10.2"
        "A message that is sent twice runs once"
        "Remember each messageId, and answer a repeat with the first task. If the skill changes nothing, tag it read-only"
    SAFETY_WEBHOOK "safety.webhook" Security "13.2" "10.2"
        "A webhook at a loopback address is refused"
        "Refuse private and loopback addresses, when a webhook is set and when it is dialled"
    SAFETY_STACK_TRACE "safety.stack-trace" Security "13.4" "10.2"
        "Errors show no stack trace"
        "Log the trace, and turn off the framework's debug mode"
}
