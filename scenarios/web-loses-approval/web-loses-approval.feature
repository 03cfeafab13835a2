@IN-31 @one-channel
Feature: A lost approval dialog
  A plugin hears approval/request only if it prepends its listener. It must then call next() for what is not its own.

  Scenario: The web user decides their own approval
    Given the agent will need approval to run "npm publish"
    When the web user sends a request
    And the web user approves
    Then the web user's command is allowed
