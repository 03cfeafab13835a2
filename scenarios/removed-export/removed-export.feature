@IN-04 @one-channel
Feature: A removed export
  The package @deepseek-ai/dsh-settings lost settingsNamespace after 0.1.2-alpha.2.
  Node refuses a module that imports it by name.

  Scenario: The plugin loads
    Then the plugin has started
