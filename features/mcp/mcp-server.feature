@for:mcp
Feature: The plugin's MCP server

  @one-host
  Scenario Outline: A client without the right token is turned away
    Given the client has <token>
    Then the client is turned away

    Examples:
      | token             |
      | the token "wrong" |
      | no token          |

  @BR-20 @one-host
  Scenario: Every claimed tool is listed
    Then the plugin lists the tools that its profile claims

  @BR-20 @one-host
  Scenario: Arguments that break a schema are refused
    Then every tool refuses arguments that break its listed schema

  Scenario: A client goes on after the plugin is loaded again
    Given the client runs a task
    And the client gets the agent's whole reply
    And the agent will say something
    When the plugin is reloaded
    And the client runs a task
    Then the client gets the agent's whole reply
